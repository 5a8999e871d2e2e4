"""The config as a JSON Schema, for editors."""

from collections.abc import Mapping
from typing import Any

from recmill.config import Config

NAMES_ALONE = ("Numeric", "Choice", "Arm", "Metric")


def _lenient(node: Any) -> Any:
    """YAML reads a name such as 2024 as a number, which the config takes as text."""
    if isinstance(node, list):
        return list(map(_lenient, node))
    if not isinstance(node, dict):
        return node
    if node.get("type") == "string" and not node.keys() & {"enum", "format"}:
        return node | {"type": ["string", "number"]}
    return {key: _lenient(value) for key, value in node.items()}


def json_schema(models: Mapping[str, list[str]]) -> dict[str, Any]:
    """`models` has the names to suggest for `embeddings`, `rankers` and `recall`."""
    schema = Config.model_json_schema()
    known = schema["$defs"]
    known["Choice"]["required"], known["Clicks"]["required"] = ["model"], ["path", "window_minutes"]
    one_range = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
    for name in ("Arm", "Experiment"):
        percent = known[name]["properties"]["percent"]
        known[name]["properties"]["percent"] = {"anyOf": [one_range, percent]}
    for name in NAMES_ALONE:
        known[name] = {"anyOf": [{"type": "string"}, known[name]]}
    for key, names in models.items():
        own = schema["properties"][key]
        listed = own["anyOf"][0] if "anyOf" in own else own
        listed["items"] = {"anyOf": [{"enum": names}, listed["items"]]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_lenient(schema)}
