# The image of the workers, for Dataflow and for Flink, on CPUs or GPUs.
# `make image` builds it, and takes these arguments and build/constraints.txt from the environment that submits jobs.
ARG PYTHON
ARG BEAM
FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam

FROM python:${PYTHON}-slim
ARG EXTRAS=dataflow
WORKDIR /streetgrid
COPY pyproject.toml README.md LICENSE build/constraints.txt ./
COPY schemas schemas
COPY models models
COPY transforms transforms
COPY pipeline pipeline
# torch brings its own CUDA libraries, so the same base serves GPUs. The extra `dataflow-torch` pins their version.
RUN pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]" && pip check

COPY --from=beam /opt/apache/beam /opt/apache/beam
WORKDIR /
# Dataflow mounts the driver at /usr/local/nvidia. The capability `video` is NVDEC.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video \
    RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]
