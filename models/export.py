"""A ranker and a state, or a day's candidates, as an MLflow model that stands alone."""

from pathlib import Path

from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, ParamSchema, ParamSpec, Schema

from models import runtime
from models.recall import runtime as recall_runtime
from recmill.registry import Package

RECALL_TABLES = ["recall.json", "candidates.parquet", "similar.parquet", "popular.parquet"]


def package(ranker: Path, state: Path, context: list[str], script: Path | None = None) -> Package:
    """`script` is the runtime that goes with the weights; by default, today's."""
    optional = ["time", *(name.removeprefix("context:") for name in context)]
    inputs = [ColSpec("string", "user"), ColSpec("string", "item")]
    inputs += [ColSpec(AnyType(), name, required=False) for name in optional]
    engine = ["lightgbm", "numba"] if (ranker / "trees.txt").exists() else ["onnxruntime"]
    return Package(
        script or Path(runtime.__file__),
        {"ranker": ranker, "state": state},
        ModelSignature(Schema(inputs), Schema([ColSpec("double")])),  # type: ignore[arg-type]
        ["mlflow", "numpy", "pandas", "pyarrow", *engine],
    )


def recall_package(tables: Path, script: Path | None = None) -> Package:
    """`tables` holds the RECALL_TABLES."""
    ids = [ColSpec("string", name, required=False) for name in ("user", "item")]
    inputs = Schema([*ids, ColSpec(Array(DataType.string), "items", required=False)])
    return Package(
        script or Path(recall_runtime.__file__),
        {"tables": tables},
        ModelSignature(inputs, params=ParamSchema([ParamSpec("k", "long", 0)])),
        ["mlflow", "numpy", "pandas", "pyarrow"],
    )
