"""`recmill up`: a project's Airflow and MLflow, on loopback, until Ctrl-C."""

import json
import os
import secrets
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import Timeout

from jobs.local_airflow import AIRFLOW, LocalAirflow
from jobs.project import log
from jobs.services import Service
from recmill.errors import InputError
from recmill.registry import Registry
from recmill.warehouse import Warehouse

HOST = "127.0.0.1"


def _require_free(port: int, option: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"Port {port} cannot be used ({error.strerror}); set {option}.") from None


def _password(file: Path) -> str:
    if not file.exists():
        file.touch(0o600)
        file.write_text(json.dumps({"admin": secrets.token_urlsafe(16)}))
    return str(json.loads(file.read_bytes())["admin"])


def _services(airflow: LocalAirflow, airflow_url: str, mlflow_port: int | None) -> list[Service]:
    logs = Warehouse(airflow.config.home).logs
    logs.mkdir(exist_ok=True)
    environment = airflow.environment | {
        "AIRFLOW__API__PORT": airflow_url.rpartition(":")[2],
        "AIRFLOW__API__BASE_URL": airflow_url,
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{airflow_url}/execution/",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin",  # A name and a role.
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(airflow.home / "passwords.json"),
        "AIRFLOW__CORE__PARALLELISM": "8",  # Each slot is an idle process; the pool has fewer.
    }
    health = f"{airflow_url}/api/v2/monitor/health"
    services = [
        Service([*AIRFLOW, "api-server"], environment, logs / "api-server.log", health),
        Service([*AIRFLOW, "dag-processor"], environment, logs / "dag-processor.log"),
        # Its log server would listen on every interface.
        Service([*AIRFLOW, "scheduler", "--skip-serve-logs"], environment, logs / "scheduler.log"),
    ]
    if mlflow_port:
        command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
        settings = {
            "MLFLOW_BACKEND_STORE_URI": airflow.config.mlflow_uri,  # Arguments are public.
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        command += ["--host", HOST, "--port", str(mlflow_port)]
        health = f"http://{HOST}:{mlflow_port}/health"
        services.insert(0, Service(command, os.environ | settings, logs / "mlflow.log", health))
    return services


def serve(config_file: Path, airflow_port: int, mlflow_port: int) -> None:
    airflow = LocalAirflow(config_file)
    config, warehouse = airflow.config, Warehouse(airflow.config.home)
    own_mlflow = not config.mlflow_is_server
    airflow_url = f"http://{HOST}:{airflow_port}"
    for sign in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(sign, signal.default_int_handler)

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            stack.enter_context(warehouse.lock("up").acquire(timeout=0))
        except Timeout:
            raise InputError(f"`recmill up` is running already for {config.home}.") from None
        _require_free(airflow_port, "--airflow-port")
        if own_mlflow:
            _require_free(mlflow_port, "--mlflow-port")
            Registry(config, "ranker")  # Sets the database up before the server can race to.
        log.info("Starting; the logs are in %s", warehouse.logs)
        airflow.prepare()
        password = _password(airflow.home / "passwords.json")
        services = _services(airflow, airflow_url, mlflow_port if own_mlflow else None)
        try:
            for service in services:
                stack.callback(service.stop)
                service.start()
            mlflow_url = f"http://{HOST}:{mlflow_port}" if own_mlflow else config.mlflow_uri
            print(f"\nAirflow  {airflow_url}  (user admin, password {password})")
            print(f"MLflow   {mlflow_url}\n\nPress Ctrl-C to stop.", flush=True)
            while True:
                time.sleep(1)
                for service in services:
                    service.keep_up()
        finally:
            for sign in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # A second Ctrl-C must not leave servers behind.
                signal.signal(sign, signal.SIG_IGN)
            log.info("Stopping")
