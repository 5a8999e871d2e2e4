"""Real servers on loopback, for as long as a test needs them."""

import secrets
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import requests


def free_port():
    """Below those of outgoing connections, one of which could take it before its server starts."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def until(found, seconds, what):
    """The first true value of `found()`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if value := found():
                return value
        time.sleep(0.5)
    raise TimeoutError(f"waited {seconds} s for {what}")


def kill(process):
    with suppress(psutil.NoSuchProcess):
        for member in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def running(command, log, **options):
    with log.open("a") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, **options
        )
    try:
        yield process
    finally:
        kill(process)


class Airflow:
    """Its REST API, logged in."""

    def __init__(self, url, password):
        self.url, self.password = url, password
        login = requests.post(f"{url}/auth/token", json={"username": "admin", "password": password})
        self.headers = {"Authorization": f"Bearer {login.json()['access_token']}"}

    def call(self, method, path, **body):
        url = f"{self.url}/api/v2/{path}"
        for _ in range(10):  # 503 is its answer when SQLite is busy. Its own pages ask again too.
            answer = requests.request(method, url, json=body or None, headers=self.headers)
            if answer.status_code != 503:
                break
            time.sleep(1)
        assert answer.ok or answer.status_code == 404, answer.text
        return answer.json() if answer.ok and answer.content else {}

    def runs(self, dag, kind):
        found = self.call("GET", f"dags/{dag}/dagRuns?limit=100&run_type={kind}")
        return found.get("dag_runs", [])

    def finished(self, dag, kind, count, seconds=600):
        def all_ended():
            runs = self.runs(dag, kind)
            return (
                len(runs) == count
                and all(r["state"] in ("success", "failed") for r in runs)
                and runs
            )

        return until(all_ended, seconds, f"{count} {kind} runs of {dag}")

    def trigger(self, dag, day):
        """A manual run, and how each of its tasks ended."""
        until(lambda: self.call("GET", f"dags/{dag}"), 120, dag)
        run = self.call("POST", f"dags/{dag}/dagRuns", logical_date=None, conf={"day": str(day)})
        path = f"dags/{dag}/dagRuns/{requests.utils.quote(run['dag_run_id'])}"
        until(lambda: self.call("GET", path)["state"] in ("success", "failed"), 600, path)
        return {
            t["task_id"]: t["state"]
            for t in self.call("GET", f"{path}/taskInstances")["task_instances"]
        }
