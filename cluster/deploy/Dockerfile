# From the repository root: docker build -f cluster/deploy/Dockerfile -t podium .
# PyTorch's wheels bring the CUDA libraries, so the host needs only NVIDIA's driver and runtime.
FROM python:3.12-slim-trixie

# KubeRay's health probes call wget. Debian drops old versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 podium \
    && install -d -o podium -g podium /cache

WORKDIR /opt/podium-source
COPY . .
RUN pip install --no-cache-dir .

ENV PODIUM_CACHE_DIR=/cache \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0

USER 1000
WORKDIR /home/podium
CMD ["podium", "--help"]
