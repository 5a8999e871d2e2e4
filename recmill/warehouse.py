"""Every path under `home`, and outputs as transactions.

An output has a table, a key (usually a day) and a fingerprint of all that it was made from. Its
files go to a fresh folder, and it exists once its manifest does. Manifests are never replaced,
so a published output never changes and a killed step leaves only files that nothing points to.
"""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from filelock import FileLock

from recmill.errors import InputError

FORMAT = 1
"""The version of the manifests and of the tables behind them."""

LISTS = ("popular", "similar", "recommendations")
BESIDE_LISTS = ("arms", "exploration")
"""Written with a day's lists, if the config asks for them."""
BY_DAY = ("predictions", "assignments", "bandit", *BESIDE_LISTS, *LISTS)
"""The public tables."""

Key = TypeVar("Key", date, str)


def fingerprint(*parts: Any) -> str:
    """A short, stable hash of JSON-like values, dates and paths."""
    text = json.dumps([FORMAT, *parts], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def digest_of(folder: Path) -> str:
    """A hash of the bytes of a folder's files."""
    digests = {}
    for file in sorted(folder.iterdir()):
        with file.open("rb") as stream:
            digests[file.name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return fingerprint(digests)


@dataclass(frozen=True)
class Output:
    path: Path
    """The folder of its files, which is absent if it has no rows."""
    digest: str = ""
    """What later steps fingerprint: a hash of the content, or by default of the inputs."""
    meta: dict[str, Any] = field(default_factory=dict)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden file to write, then put it in the place of `path` in one move."""
    with _draft(path) as draft:
        yield draft
        draft.replace(path)


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink()


class Warehouse:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.root = home / "warehouse"
        self.latest = home / "out" / "latest.json"
        self.artifacts = home / "artifacts"
        self.airflow = home / "airflow"
        self.logs = home / "logs"
        self.forgotten = home / "forgotten.json"
        self.reports = home / "out" / "reports"
        self.reviews = home / "reviews"
        self.all_rejected = home / "out" / "rejected"

    def public(self, table: str, day: date | str) -> Path:
        """`table` is one of BY_DAY."""
        return self.home / "out" / table / f"day={day}" / "part-0.parquet"

    def days_of(self, table: str) -> dict[date, Path]:
        """The files of a public table, from the oldest day."""
        files = sorted((self.home / "out" / table).glob("day=*/part-0.parquet"))
        return {date.fromisoformat(file.parent.name.removeprefix("day=")): file for file in files}

    def drafts(self) -> list[Path]:
        """What killed steps left in the public tables."""
        return sorted((self.home / "out").glob("*/day=*/.*.tmp"))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder that Spark's workers reach too. If a kill leaves it, it is surplus."""
        (folder := self.root / "scratch" / "data" / uuid4().hex).mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def tuning(self, study: str) -> Path:
        (self.home / "tuning").mkdir(exist_ok=True)
        return self.home / "tuning" / f"{study}.log"

    def rejected(self, file: Path, kind: str) -> Path:
        return self.all_rejected / f"{file.name}-{fingerprint(file, kind)[:8]}.parquet"

    def lock(self, name: str) -> FileLock:
        """A lock across processes, which the system releases if its holder dies."""
        return FileLock(self.home / "locks" / f"{name}.lock")

    @contextmanager
    def in_use(self, alone: bool = False) -> Iterator[None]:
        """Steps share the warehouse. Whatever deletes from it waits to have it alone."""
        (self.home / "locks").mkdir(parents=True, exist_ok=True)
        with (self.home / "locks" / "in-use.lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            yield

    def keys(self, table: str) -> list[str]:
        return sorted({file.parent.name for file in self.root.glob(f"{table}/manifests/*/*.json")})

    def surplus(self, keep: Callable[[str, str, Output], bool]) -> list[Path]:
        """What to remove, in order, to leave only the outputs for which `keep(table, key, output)`.

        Manifests come first. Files that no manifest points to, which killed steps leave, go too.
        """
        manifests, kept = [], set()
        for path in sorted(self.root.glob("*/manifests/*/*.json")):
            table, key = path.parents[2].name, path.parent.name
            if (output := self.find(table, key, path.stem)) and keep(table, key, output):
                kept.add(output.path)
            else:
                manifests.append(path)
        above = {parent for path in kept for parent in path.parents}

        def unused(path: Path) -> list[Path]:
            if path in kept or not path.exists():
                return []
            return (
                [p for child in path.iterdir() for p in unused(child)] if path in above else [path]
            )

        return manifests + [p for batch in self.root.glob("*/data/*") for p in unused(batch)]

    def find(self, table: str, key: Key, inputs: str) -> Output | None:
        path = self._manifest(table, key, inputs)
        if not path.exists():
            return None
        manifest = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT:
            raise InputError(f"{path} was written by a newer recmill; upgrade to read it.")
        return Output(self.root / manifest["path"], manifest["digest"], manifest["meta"])

    def ensure(self, table: str, key: Key, inputs: str, build: Callable[[Path], Output]) -> Output:
        """The output with this fingerprint. If it is missing, `build` fills a fresh folder."""
        return self.ensure_all(
            table, {key: inputs}, lambda _, folder: {key: build(folder)}, lock=f"{table}-{key}"
        )[key]

    def ensure_all(
        self,
        table: str,
        wanted: Mapping[Key, str],
        build: Callable[[list[Key], Path], Mapping[Key, Output]],
        lock: str | None = None,
    ) -> dict[Key, Output]:
        """Several outputs. One call of `build(keys, folder)` makes all that are missing."""
        found: dict[Key, Output] = {}

        def missing() -> list[Key]:
            for key in wanted.keys() - found.keys():
                if output := self.find(table, key, wanted[key]):
                    found[key] = output
            return [key for key in wanted if key not in found]

        if missing():
            # The lock only saves work. Without it, the first manifest would still win.
            with self.lock(lock or table):
                if keys := missing():
                    folder = self.root / table / "data" / uuid4().hex
                    folder.mkdir(parents=True)
                    try:
                        built = build(keys, folder)
                    except BaseException:
                        shutil.rmtree(folder, ignore_errors=True)
                        raise
                    for key in keys:
                        self._publish(table, key, wanted[key], built[key])
                    missing()
        return {key: found[key] for key in wanted}

    def _manifest(self, table: str, key: Key, inputs: str) -> Path:
        return self.root / table / "manifests" / str(key) / f"{inputs}.json"

    def _publish(self, table: str, key: Key, inputs: str, output: Output) -> None:
        manifest = {
            "format": FORMAT,
            "path": output.path.relative_to(self.root).as_posix(),
            "digest": output.digest or inputs,
            "meta": output.meta,
        }
        path = self._manifest(table, key, inputs)
        with _draft(path) as draft, suppress(FileExistsError):
            draft.write_text(json.dumps(manifest, default=str))
            os.link(draft, path)
