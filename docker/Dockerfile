# The images that pods run. From the repository's root:
#   docker build -f docker/Dockerfile --target runner -t torchhound-runner:0.1.0 --build-arg CUDA=13-0 .
#   docker build -f docker/Dockerfile --target builder -t torchhound-builder:0.1.0 --build-arg CUDA=13-0 .
# All three images must have one minor version of Python, because Airflow picks the wheels that pods install.
ARG BASE=docker.io/library/debian:bookworm-slim
# A version of NVIDIA's toolkit. Without one, only nightlies run on a GPU, and commits compile for the CPU.
ARG CUDA=""

# The node provides the driver, and a nightly wheel installs its own CUDA libraries.
# The libraries in this image are for a compiled wheel that requires none.
# Install no cuDNN here: a wheel's copy would load the engines that it lacks from this one, and then fail.
# torch.compile needs g++, and a target with `instructions` needs Valgrind where there are no hardware counters.
FROM ${BASE} AS runner
ARG CUDA
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates catatonit curl g++ git python3-dev python3-venv \
        valgrind \
    && if [ -n "$CUDA" ]; then \
        curl --fail --silent --show-error --location --output /tmp/keyring.deb \
            https://developer.download.nvidia.com/compute/cuda/repos/debian12/x86_64/cuda-keyring_1.1-1_all.deb \
        && dpkg --install /tmp/keyring.deb && rm /tmp/keyring.deb && apt-get update \
        && apt-get install --yes --no-install-recommends \
            "cuda-libraries-$CUDA" "cuda-cupti-$CUDA" "cuda-nvtx-$CUDA"; \
    fi \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --home-dir /tmp torchhound \
    && install --directory --owner torchhound /var/lib/torchhound
RUN --mount=type=bind,target=/source \
    python3 -m venv /opt/torchhound \
    && /opt/torchhound/bin/pip install --no-cache-dir --constraint /source/requirements.lock uv \
    && /opt/torchhound/bin/uv pip install --quiet --no-cache --compile-bytecode --python /opt/torchhound/bin/python \
        --constraint /source/requirements.lock /source
# Some clusters mount the driver under /usr/local/nvidia.
ENV PATH=/opt/torchhound/bin:/usr/local/nvidia/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    TORCHHOUND_HOME=/var/lib/torchhound
USER 1000
ENTRYPOINT ["catatonit", "--", "torchhound"]

FROM runner AS builder
ARG CUDA
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ccache make ${CUDA:+cuda-toolkit-$CUDA} \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=$PATH:/usr/local/cuda/bin
USER 1000
