"""Apache Flink: Beam's job server, Python workers, and a local cluster for those who have none."""
