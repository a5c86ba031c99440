"""The command line, the Beam graph and the report."""
