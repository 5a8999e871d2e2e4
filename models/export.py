"""A ranker and a state as an MLflow model that stands alone."""

from pathlib import Path

from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

from models import runtime
from recmill.registry import Package


def package(ranker: Path, state: Path, context: list[str], script: Path | None = None) -> Package:
    """`script` is the runtime that goes with the weights; by default, today's."""
    optional = ["time", *(name.removeprefix("context:") for name in context)]
    inputs = [ColSpec("string", "user"), ColSpec("string", "item")]
    inputs += [ColSpec(AnyType(), name, required=False) for name in optional]
    engine = "lightgbm" if (ranker / "trees.txt").exists() else "onnxruntime"
    return Package(
        script or Path(runtime.__file__),
        {"ranker": ranker, "state": state},
        ModelSignature(Schema(inputs), Schema([ColSpec("double")])),  # type: ignore[arg-type]
        ["mlflow", "numpy", "pandas", "pyarrow", engine],
    )
