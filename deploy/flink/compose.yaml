# A Flink cluster of two TaskManagers, each with its Python workers beside it.
#
#   IMAGE=streetgrid:1 docker compose --file deploy/flink/compose.yaml up
#
# Flink has no authentication, so its port is published on loopback only: reach it from elsewhere through SSH.
name: streetgrid

x-flink: &flink
  image: &flink-image flink:1.20.3-java17
  restart: unless-stopped
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      taskmanager.numberOfTaskSlots: ${SLOTS:-4}
      taskmanager.network.sort-shuffle.min-buffers: 32
      taskmanager.memory.process.size: 3g
      taskmanager.memory.task.off-heap.size: 256m
      taskmanager.memory.jvm-metaspace.size: 512m

# A TaskManager and its workers talk over loopback, so they share a network. A container that restarts gets a new one,
# and strands any that had joined its old one. So the network belongs to a third container, which only sleeps.
x-network: &network
  image: *flink-image
  restart: unless-stopped
  init: true
  entrypoint: [sleep, infinity]

x-taskmanager: &taskmanager
  <<: *flink
  command: taskmanager
  depends_on: [jobmanager]

x-workers: &workers
  image: ${IMAGE:?set IMAGE to what make image built}
  restart: unless-stopped
  init: true
  entrypoint: [python, -m, streetgrid.pipeline.runners.flink.pool]
  # Passed on from your shell.
  environment: [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, AWS_DEFAULT_REGION, AWS_ENDPOINT_URL]
  # For GPUs, add:  gpus: all

services:
  jobmanager:
    <<: *flink
    command: jobmanager
    ports: ["127.0.0.1:8081:8081"]
  network-1: *network
  taskmanager-1:
    <<: *taskmanager
    network_mode: service:network-1
  workers-1:
    <<: *workers
    network_mode: service:network-1
  network-2: *network
  taskmanager-2:
    <<: *taskmanager
    network_mode: service:network-2
  workers-2:
    <<: *workers
    network_mode: service:network-2
