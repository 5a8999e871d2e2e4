"""The base of recmill, and its only public package."""

import os

__version__ = "0.1.0"

# MLflow reports its use to its makers unless told otherwise before it is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
