"""A ranker and a state, or a day's candidates, as an MLflow model that stands alone."""

import re
from importlib.resources import files
from inspect import getsource
from pathlib import Path

from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, ParamSchema, ParamSpec, Schema

from models.recall import runtime as recall_runtime
from recmill.registry import Package

RECALL_TABLES = ["recall.json", "candidates.parquet", "similar.parquet", "popular.parquet"]
OWN_IMPORT = re.compile(r"^from models\.runtime\.(\w+) import (?:\([^)]*\)|.*)\n", re.MULTILINE)


def ranker_script() -> str:
    """`models.runtime` as one file: each module stands in place of the first import from it."""
    taken: set[str] = set()

    def source(module: str) -> str:
        if module in taken:
            return ""
        taken.add(module)
        text = (files("models.runtime") / f"{module}.py").read_text("utf-8")
        return OWN_IMPORT.sub(lambda found: source(found[1]), text) + "\n\n"

    return source("ranker")


def package(ranker: Path, state: Path, context: list[str], script: str | None = None) -> Package:
    """`script` is the runtime that goes with the weights; by default, today's."""
    optional = ["time", *(name.removeprefix("context:") for name in context)]
    inputs = [ColSpec("string", "user"), ColSpec("string", "item")]
    inputs += [ColSpec(AnyType(), name, required=False) for name in optional]
    engine = ["lightgbm", "numba"] if (ranker / "trees.txt").exists() else ["onnxruntime"]
    return Package(
        script or ranker_script(),
        {"ranker": ranker, "state": state},
        ModelSignature(Schema(inputs), Schema([ColSpec("double")])),  # type: ignore[arg-type]
        ["mlflow", "numpy", "pandas", "pyarrow", *engine],
    )


def recall_package(tables: Path, script: str | None = None) -> Package:
    """`tables` holds the RECALL_TABLES."""
    ids = [ColSpec("string", name, required=False) for name in ("user", "item")]
    inputs = Schema([*ids, ColSpec(Array(DataType.string), "items", required=False)])
    return Package(
        script or getsource(recall_runtime),
        {"tables": tables},
        ModelSignature(inputs, params=ParamSchema([ParamSpec("k", "long", 0)])),
        ["mlflow", "numpy", "pandas", "pyarrow"],
    )
