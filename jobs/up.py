"""`recmill up`: a project's Airflow and MLflow, on loopback, until Ctrl-C."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests
from filelock import Timeout

from jobs.local_airflow import AIRFLOW, LocalAirflow
from jobs.project import log
from recmill.errors import InputError
from recmill.registry import Registry
from recmill.warehouse import Warehouse

HOST = "127.0.0.1"
START_SECONDS = 300
STOP_SECONDS = 20


@dataclass(frozen=True)
class Service:
    name: str
    command: list[str]
    environment: dict[str, str]
    health: str | None = None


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


def _healthy(url: str) -> bool:
    with requests.Session() as session, suppress(requests.RequestException):
        session.trust_env = False  # A proxy cannot reach our loopback.
        return session.get(url, timeout=5).ok
    return False


@contextmanager
def _running(service: Service, logs: Path) -> Iterator[subprocess.Popen[bytes]]:
    with (logs / f"{service.name}.log").open("a") as output:
        process = subprocess.Popen(
            service.command,
            env=service.environment,
            cwd=logs,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        # Tasks run in sessions of their own, so the process group would miss them.
        family = []
        with suppress(psutil.Error):
            family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
        for sign in (signal.SIGTERM, signal.SIGKILL):
            for member in family:
                with suppress(psutil.Error):
                    member.send_signal(sign)
            _, family = psutil.wait_procs(family, STOP_SECONDS)


def _services(airflow: LocalAirflow, airflow_url: str, mlflow_port: int | None) -> list[Service]:
    environment = airflow.environment | {
        "AIRFLOW__API__PORT": airflow_url.rpartition(":")[2],
        "AIRFLOW__API__BASE_URL": airflow_url,
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{airflow_url}/execution/",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin",  # A name and a role.
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(airflow.home / "passwords.json"),
        "AIRFLOW__CORE__PARALLELISM": "8",  # Each slot is an idle process; the pool has fewer.
    }
    services = [
        Service(
            "api-server",
            [*AIRFLOW, "api-server"],
            environment,
            f"{airflow_url}/api/v2/monitor/health",
        ),
        Service("dag-processor", [*AIRFLOW, "dag-processor"], environment),
        # Its log server would listen on every interface.
        Service("scheduler", [*AIRFLOW, "scheduler", "--skip-serve-logs"], environment),
    ]
    if mlflow_port:
        command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
        settings = {
            "MLFLOW_BACKEND_STORE_URI": airflow.config.mlflow_uri,  # Arguments are public.
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        address = ["--host", HOST, "--port", str(mlflow_port)]
        services.insert(
            0,
            Service(
                "mlflow",
                command + address,
                os.environ | settings,
                f"http://{HOST}:{mlflow_port}/health",
            ),
        )
    return services


def serve(config_file: Path, airflow_port: int, mlflow_port: int) -> None:
    airflow = LocalAirflow(config_file)
    config, warehouse = airflow.config, Warehouse(airflow.config.home)
    own_mlflow = not config.mlflow_uri.startswith(("http", "databricks"))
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
        warehouse.logs.mkdir(exist_ok=True)
        processes: dict[str, subprocess.Popen[bytes]] = {}

        def wait(seconds: float) -> None:
            time.sleep(seconds)
            for name, process in processes.items():
                if process.poll() is not None:
                    raise SystemExit(f"Error: {name} has stopped; see {warehouse.logs / name}.log")

        try:
            deadline = time.monotonic() + START_SECONDS
            for service in _services(airflow, airflow_url, mlflow_port if own_mlflow else None):
                processes[service.name] = stack.enter_context(_running(service, warehouse.logs))
                while service.health and not _healthy(service.health):
                    wait(0.3)
                    if time.monotonic() > deadline:
                        raise SystemExit(
                            f"Error: {service.name} did not start; see {warehouse.logs}"
                        )
            mlflow_url = f"http://{HOST}:{mlflow_port}" if own_mlflow else config.mlflow_uri
            print(f"\nAirflow  {airflow_url}  (user admin, password {password})")
            print(f"MLflow   {mlflow_url}\n\nPress Ctrl-C to stop.", flush=True)
            while True:
                wait(1)
        finally:
            for sign in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(
                    sign, signal.SIG_IGN
                )  # A second Ctrl-C must not leave servers behind.
            log.info("Stopping")
