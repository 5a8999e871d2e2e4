"""Keeping a few long-running processes up."""

import signal
import subprocess
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import requests

from jobs.project import log

MARK = "RECMILL_SERVICE"
START_SECONDS = 300
STOP_SECONDS = 20
RESTARTS = 4
"""A service that stops more often than this within START_SECONDS is given up."""


@dataclass
class Service:
    command: list[str]
    environment: dict[str, str]
    log_file: Path
    health: str | None = None
    process: subprocess.Popen[bytes] | None = None
    starts: deque[float] = field(default_factory=lambda: deque(maxlen=RESTARTS + 1))

    def start(self) -> None:
        """Return once it answers, if it has an address."""
        self.starts.append(time.monotonic())
        with self.log_file.open("a") as output:
            self.process = subprocess.Popen(
                self.command,
                env=self.environment | {MARK: str(self.log_file)},
                cwd=self.log_file.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        while self.health and not _answers(self.health):
            time.sleep(0.3)
            if (
                self.process.poll() is not None
                or time.monotonic() > self.starts[-1] + START_SECONDS
            ):
                raise SystemExit(f"Error: {self.log_file.stem} did not start; see {self.log_file}")

    def keep_up(self) -> None:
        """Airflow's scheduler ends on some passing database errors, and expects a restart."""
        if self.process and self.process.poll() is not None:
            if len(self.starts) > RESTARTS and time.monotonic() < self.starts[0] + START_SECONDS:
                raise SystemExit(f"Error: {self.log_file.stem} keeps stopping; see {self.log_file}")
            log.warning(
                "%s stopped, and is started again; see %s", self.log_file.stem, self.log_file
            )
            self.stop()
            self.start()

    def stop(self) -> None:
        # Tasks start sessions of their own and can outlive their parent, but keep its environment.
        family = [
            p
            for p in psutil.process_iter(["environ"])
            if (p.info["environ"] or {}).get(MARK) == str(self.log_file)
        ]
        with suppress(psutil.Error):
            if self.process and self.process.poll() is None:
                parent = psutil.Process(self.process.pid)
                family += [parent, *parent.children(recursive=True)]
        for sign in (signal.SIGTERM, signal.SIGKILL):
            for member in set(family):
                with suppress(psutil.Error):
                    member.send_signal(sign)
            _, family = psutil.wait_procs(set(family), STOP_SECONDS)


def _answers(url: str) -> bool:
    with requests.Session() as session, suppress(requests.RequestException):
        session.trust_env = False  # A proxy cannot reach our loopback.
        return session.get(url, timeout=5).ok
    return False
