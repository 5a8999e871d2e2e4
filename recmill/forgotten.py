"""The users that `recmill forget` took out, kept as SHA-256 hashes in place of their ids."""

import hashlib
import json
from collections.abc import Iterable

from recmill.warehouse import Warehouse, replacing

FORMAT = 1


def hash_of(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()


def hashes(warehouse: Warehouse) -> list[str]:
    path = warehouse.forgotten
    return list(json.loads(path.read_bytes())["users"]) if path.exists() else []


def add(warehouse: Warehouse, users: Iterable[str]) -> None:
    everyone = sorted({*hashes(warehouse), *map(hash_of, users)})
    with replacing(warehouse.forgotten) as draft:
        draft.write_text(json.dumps({"format": FORMAT, "users": everyone}))
