"""PecanPy's vectors, timed less its compiling: pecanpy_vectors.py EDGES.tsv THREADS VECTORS.npy"""

import json
import sys
import time

import numpy as np
from pecanpy.pecanpy import SparseOTF

if __name__ == "__main__":
    started = time.perf_counter()
    graph = SparseOTF(p=0.25, q=0.25, workers=int(sys.argv[2]))
    graph.read_edg(sys.argv[1], weighted=False, directed=False)
    reading, seconds = time.perf_counter() - started, []
    # Every call compiles again, so a call with next to nothing to do measures that.
    for walks, length in ((1, 1), (1, 1), (10, 79)):  # Its length leaves out the first node.
        started = time.perf_counter()
        vectors = graph.embed(
            dim=128, num_walks=walks, walk_length=length, window_size=10, epochs=1
        )
        seconds.append(time.perf_counter() - started)
    np.save(sys.argv[3], vectors[np.array(graph.nodes, int).argsort()])
    print(json.dumps({"seconds": reading + seconds[2] - seconds[1]}))
