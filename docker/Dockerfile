# One image for Airflow, MLflow and Spark. Build it from the repository's root.
FROM python:3.11-slim-bookworm

# Debian drops old package versions, so a pin here would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless libgomp1 procps curl \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/recmill
RUN pip install --no-cache-dir -c /opt/recmill/constraints.txt "/opt/recmill[postgres]" \
    && useradd --create-home --uid 1000 recmill \
    && install -d -o recmill /data /project

USER 1000
WORKDIR /data
ENV MLFLOW_DISABLE_TELEMETRY=true
CMD ["recmill", "--help"]
