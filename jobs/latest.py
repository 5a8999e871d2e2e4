"""`latest.json`, and what the published lists say of themselves. It imports nothing heavy."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from recmill.warehouse import BESIDE_LISTS, LISTS, Warehouse, replacing

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

    from recmill.registry import Registry

FORMAT = 1


@dataclass(frozen=True)
class About:
    """It is stored in the Parquet metadata of a day's lists, so it changes with them."""

    day: str
    through: str
    """The last day that had events."""
    fingerprint: str
    sound: bool
    ranker: dict[str, Any] | None
    """The version that ranked them. With none, they are in the order of the merge."""
    format: int = FORMAT

    def metadata(self) -> dict[str, str]:
        return {"recmill": json.dumps(asdict(self))}

    def same_as(self, other: "About") -> bool:
        """Another version of the same weights would give the same lists."""
        return (self.fingerprint, self.sound) == (other.fingerprint, other.sound)

    @classmethod
    def of(cls, file: Path) -> "About":
        return cls(**json.loads(pq.read_schema(file).metadata[b"recmill"]))


def described(registry: "Registry", version: "ModelVersion | None") -> dict[str, Any] | None:
    if not version:
        return None
    return {
        "name": registry.name,
        "version": int(version.version),
        "uri": registry.uri(version),
        "model": version.tags["model"],
        "day": version.tags["day"],
        "weights": version.tags["weights_fingerprint"],
    }


def _current(warehouse: Warehouse, registry: "Registry", champion: dict | None) -> About | None:
    """The newest sound lists, but none by a ranker that a rollback took out or went back past."""
    barred = {version.tags.get("rolled_back") for version in registry.versions()}

    def stands(ranker: dict[str, Any] | None) -> bool:
        if not (ranker and champion) or ranker["weights"] == champion["weights"]:
            return True
        return ranker["weights"] not in barred and ranker["day"] <= champion["day"]

    every = map(About.of, warehouse.days_of("recommendations").values())
    # By `through`, so that a run of a mistyped day far ahead does not hold the pointer for good.
    standing = [about for about in every if about.sound and stands(about.ranker)]
    return max(standing, key=lambda about: (about.through, about.day), default=None)


def publish(warehouse: Warehouse, registry: "Registry") -> None:
    """Point to the champion and the current lists. The caller holds the ranker registry's lock."""
    champion, lists = described(registry, registry.aliased("champion")), None
    if about := _current(warehouse, registry, champion):
        lists = {"day": about.day, "ranked": bool(about.ranker), "ranker": about.ranker}
        for table in (*LISTS, *BESIDE_LISTS):
            if (folder := warehouse.public(table, about.day).parent).exists():
                lists[table] = folder.relative_to(warehouse.latest.parent).as_posix()
    if newest := champion or lists:
        latest = {"format": FORMAT, "day": newest["day"], "champion": champion, "lists": lists}
        with replacing(warehouse.latest) as draft:
            draft.write_text(json.dumps(latest, indent=2) + "\n")


def lists(warehouse: Warehouse) -> dict[str, Any] | None:
    """What `latest.json` says of the current lists."""
    if not warehouse.latest.exists():
        return None
    found: dict[str, Any] | None = json.loads(warehouse.latest.read_bytes()).get("lists")
    return found
