"""The counts as DuckDB's windows: duckdb_windows.py EVENTS_BY_DAY FIRST_DAY OUT.parquet THREADS"""

import json
import sys
import time

import duckdb

if __name__ == "__main__":
    columns = []
    for keys in (["user"], ["user", "item"], ["item"]):
        name, by = "_".join(keys), ", ".join(f'"{key}"' for key in keys)
        for days in (1, 7, 28):
            within = f"range between {days} preceding and 1 preceding"
            frame = f"over (partition by {by} order by d {within})"
            columns += [f"count(*) {frame} {name}_n{days}", f"sum(label) {frame} {name}_pos{days}"]
        columns.append(f"max(time) {frame} {name}_last")
    database, started = duckdb.connect(config={"threads": sys.argv[4]}), time.perf_counter()
    events = database.read_parquet(f"{sys.argv[1]}/*/*.parquet", hive_partitioning=True)
    events.select("*, day - date '1970-01-01' as d").select(f"*, {', '.join(columns)}").filter(
        f"day >= date '{sys.argv[2]}'"
    ).write_parquet(sys.argv[3])
    print("\n" + json.dumps({"seconds": time.perf_counter() - started}))
