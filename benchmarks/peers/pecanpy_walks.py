"""PecanPy's walks, less the time that it spends compiling: pecanpy_walks.py EDGES.tsv THREADS"""

import json
import sys
import time

from pecanpy.pecanpy import SparseOTF

if __name__ == "__main__":
    graph = SparseOTF(p=0.25, q=0.25, workers=int(sys.argv[2]))
    graph.read_edg(sys.argv[1], weighted=False, directed=False)
    # Every call compiles again, so a call with next to nothing to walk measures that.
    seconds = []
    for walks, length in ((1, 1), (1, 1), (10, 79)):  # Its length leaves out the first node.
        started = time.perf_counter()
        graph.simulate_walks(walks, length)
        seconds.append(time.perf_counter() - started)
    print(json.dumps({"seconds": seconds[2] - seconds[1]}))
