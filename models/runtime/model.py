"""A trained ranker's weights, from features to calibrated probabilities."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from models.runtime.arrays import BLOCK, chunks, sigmoid
from models.runtime.encoder import Encoder, Inputs
from models.runtime.formats import MODEL_FORMAT, read_json
from models.runtime.trees import Trees


def load_weights(folder: Path, encoder: Encoder, threads: int = 0) -> Callable[[Inputs], NDArray]:
    """The function from inputs to uncalibrated log-odds, from LightGBM text or from ONNX."""
    if (folder / "trees.txt").exists():
        trees = Trees((folder / "trees.txt").read_text(), threads)
        return lambda x: trees.log_odds(encoder.for_trees(x)[0])
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    network = onnxruntime.InferenceSession(
        folder / "network.onnx", options, ["CPUExecutionProvider"]
    )
    used = [given.name for given in network.get_inputs()]

    def run(block: Inputs) -> NDArray:
        return np.asarray(network.run(None, {name: getattr(block, name) for name in used})[0])

    def log_odds(x: Inputs) -> NDArray:
        blocks = [x.rows(slice(n, n + BLOCK)) for n in range(0, len(x.ids), BLOCK)]
        with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
            return np.concatenate(list(pool.map(run, blocks)))

    return log_odds


class Model:
    """A trained ranker's folder."""

    def __init__(self, folder: str | Path, threads: int = 0) -> None:
        folder = Path(folder)
        self.about = read_json(folder / "model.json", MODEL_FORMAT)
        self.encoder = Encoder(self.about["layout"], pq.read_table(folder / "vocabulary.parquet"))
        self.log_odds = load_weights(folder, self.encoder, threads)

    def score(self, features: pa.Table) -> NDArray[np.float64]:
        slope, intercept = self.about["calibration"]
        raw = [self.log_odds(self.encoder.encode(chunk)) for chunk in chunks(features)]
        return sigmoid(slope * np.concatenate([np.empty(0), *raw]) + intercept)
