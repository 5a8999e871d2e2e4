# PostgreSQL, MLflow, Airflow and a Spark cluster. See docs/operating.md.
x-recmill: &recmill
  image: recmill
  build: {context: .., dockerfile: docker/Dockerfile}
  restart: unless-stopped
  init: true
  volumes:
    - ${PROJECT:?run docker/make-env first}:/project
    - data:/data

x-check: &check {interval: 15s, timeout: 30s, retries: 10, start_period: 60s}

x-airflow: &airflow
  <<: *recmill
  environment: &airflow-environment
    RECMILL_CONFIG: /project/recmill.yaml
    AIRFLOW_HOME: /data/airflow
    AIRFLOW__CORE__DAGS_FOLDER: /opt/recmill/dags
    AIRFLOW__CORE__LOAD_EXAMPLES: "False"
    AIRFLOW__CORE__PARALLELISM: "8"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "False"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin  # A name and a role.
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /data/passwords.json
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://recmill:${POSTGRES_PASSWORD:?}@postgres:5432/airflow
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_SECRET:?}
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET:?}
  depends_on:
    airflow-init: {condition: service_completed_successfully}

services:
  postgres:
    image: postgres:15
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: recmill
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *check
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, recmill]

  mlflow:
    <<: *recmill
    command: [mlflow, server, --host, 0.0.0.0, --port, "5000", --workers, "1", --artifacts-destination, /data/artifacts]
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://recmill:${POSTGRES_PASSWORD:?}@postgres:5432/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:5000,127.0.0.1:5000
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, "http://127.0.0.1:5000/health"]

  spark-master:
    <<: *recmill
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master, --port, "7077", --webui-port, "8081"]
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, "http://spark-master:8081/json/"]

  spark-worker:
    <<: *recmill
    command: [spark-class, org.apache.spark.deploy.worker.Worker, "spark://spark-master:7077", --webui-port, "8082", --work-dir, /tmp/spark-work]
    environment:
      SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true
    depends_on:
      spark-master: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, "http://127.0.0.1:8082/json/"]

  airflow-init:
    <<: *airflow
    restart: "no"
    command:
      - sh
      - -c
      - >-
        umask 077 && printf '{"admin": "%s"}' "$$AIRFLOW_PASSWORD" > /data/passwords.json
        && airflow db migrate && airflow pools set recmill 2 "recmill's heavy tasks"
    environment:
      <<: *airflow-environment
      AIRFLOW_PASSWORD: ${AIRFLOW_PASSWORD:?}
    depends_on:
      postgres: {condition: service_healthy}

  airflow-api:
    <<: *airflow
    command: [airflow, api-server, --host, 0.0.0.0, --port, "8080"]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, "http://127.0.0.1:8080/api/v2/monitor/health"]

  airflow-dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *check
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob]

  airflow-scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    depends_on:
      airflow-api: {condition: service_healthy}
      mlflow: {condition: service_healthy}
      spark-worker: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob]

volumes:
  data:
  postgres:
