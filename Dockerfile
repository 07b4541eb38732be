# docker build --target cpu -t REGISTRY/tabrail:cpu .    (or gpu, tpu, worker, serve)
# Debian 13 has the glibc that TFX's wheels need.
FROM python:3.13-slim-trixie AS compiler
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN python -m venv /opt/tabrail
ENV PATH=/opt/tabrail/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY requirements.lock /opt/tabrail/

FROM compiler AS build
COPY pyproject.toml .
# The dependencies alone, so that an edit of the code does not install them again.
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    | pip install -c /opt/tabrail/requirements.lock -r /dev/stdin
COPY . .
RUN pip install --no-deps .

FROM compiler AS build-serve
COPY deploy/serving/requirements.txt .
RUN pip install -c /opt/tabrail/requirements.lock -r requirements.txt
COPY . .
RUN pip install --no-deps .

FROM python:3.13-slim-trixie AS runtime
ENV PATH=/opt/tabrail/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 1000 tabrail
WORKDIR /home/tabrail

FROM runtime AS serve
COPY --from=build-serve /opt/tabrail /opt/tabrail
USER 1000
ENTRYPOINT ["tabrail", "serve", "--host=0.0.0.0"]

# libmariadb3 has the plugin for MySQL 8's login.
FROM runtime AS base
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 libmariadb3 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/tabrail /opt/tabrail

FROM base AS gpu
RUN pip install -c /opt/tabrail/requirements.lock "tensorflow[and-cuda]" "jax[cuda12]"
# GKE mounts the driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 1000

FROM base AS tpu
RUN pip install -c /opt/tabrail/requirements.lock "jax[tpu]"
USER 1000

# Beam's Python workers, to run beside each Flink TaskManager.
FROM base AS worker
USER 1000
ENTRYPOINT ["python", "-m", "apache_beam.runners.worker.worker_pool_main", "--service_port=50000"]

FROM base AS cpu
USER 1000
