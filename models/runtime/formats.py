"""The versions of the folders that a registered ranker holds."""

import json
from pathlib import Path
from typing import Any

STATE_FORMAT = 1
MODEL_FORMAT = 1


def read_json(path: Path, supported: int) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(path.read_bytes())
    if content["format"] != supported:
        raise ValueError(f"{path} has format {content['format']}; this model reads {supported}")
    return content
