# From the project's root: docker build -f deploy/Dockerfile -t trading-behavior-monitor .
FROM mambaorg/micromamba:2 AS base

# Compiled loops are kept by the processor's name and features, so those must not be the builder's own.
FROM base AS for-amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
FROM base AS for-arm64
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""

FROM for-$TARGETARCH

# Installed by root, so that the user who runs the monitor cannot change it.
USER root
ENV PATH=/opt/conda/bin:$PATH

# pip's torch for Linux brings gigabytes of CUDA. conda-forge's CPU build does not, and pip then leaves it alone.
RUN micromamba install --yes --name base --channel conda-forge python=3.14 pip pytorch-cpu \
    && micromamba clean --all --force-pkgs-dirs --yes

COPY . /tmp/source
RUN pip install --no-cache-dir '/tmp/source[msk]' \
    && rm -r /tmp/source \
    && monitor compile \
    && find /opt/conda -name 'monitor.*.lock' -delete \
    && install --directory --owner 57439 --group 57439 /data

# The base image's own user, by number, so that Kubernetes can tell that it is not root.
USER 57439:57439
WORKDIR /data
# The monitor refuses this address until it is given a token.
ENV MONITOR_SERVICE__HOST=0.0.0.0 \
    MONITOR_SERVICE__PORT=9108 \
    PYTHONUNBUFFERED=1
# Loops are read from the package. numba also needs a folder to write in, for any that the image lacks.
ENV XDG_CACHE_HOME=/tmp
EXPOSE 9108
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9108/healthz')"]
ENTRYPOINT ["monitor"]
CMD ["--help"]
