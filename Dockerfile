# docker build --target cpu -t REGISTRY/tabrail:cpu .    (or --target gpu, --target tpu)
# Debian 13 has the glibc that TFX's wheels need.
FROM python:3.11-slim-trixie AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN python -m venv /opt/tabrail
ENV PATH=/opt/tabrail/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY requirements.lock .
RUN pip install --no-deps -r requirements.lock
COPY . .
RUN pip install --no-deps .

FROM python:3.11-slim-trixie AS base
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/tabrail /opt/tabrail
COPY requirements.lock /opt/tabrail/
ENV PATH=/opt/tabrail/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 1000 tabrail
WORKDIR /home/tabrail

FROM base AS gpu
RUN pip install -c /opt/tabrail/requirements.lock "tensorflow[and-cuda]"
USER 1000

FROM base AS tpu
RUN pip install -c /opt/tabrail/requirements.lock "jax[tpu]"
USER 1000

FROM base AS cpu
USER 1000
