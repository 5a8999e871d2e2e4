"""Visits, and the directed, weighted graph of the items that follow each other in them."""

from pathlib import Path

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from features.spark import read
from recmill.config import Graph
from recmill.limits import MAX_HISTORY

HUB = 0.02, 10
"""An item's positives are thinned to this share of all, or to so many times the mean if that is
more. Walks would otherwise lead through it alone."""


def _thinned(positives: DataFrame, seed: int) -> DataFrame:
    """Without a bot's older events, and without most of a hub's."""
    newest = Window.partitionBy("user").orderBy(F.desc("time"), "item")
    rows = positives.withColumn("nth", F.row_number().over(newest)).where(f"nth <= {MAX_HISTORY}")
    counts = rows.groupBy("item").count()
    [(total, mean)] = counts.agg(F.sum("count"), F.mean("count")).collect()
    most = max(HUB[0] * total, HUB[1] * mean)
    lot = F.pmod(F.xxhash64(F.lit(seed), "user", "item", "time"), F.col("count"))
    hubs = F.broadcast(counts.where(F.col("count") > most))
    return rows.join(hubs, "item", "left").where(F.col("count").isNull() | (lot < most))


def write_graph(events: DataFrame, settings: Graph, seed: int, folder: Path) -> None:
    """Write the tables `steps` and `edges`.

    A step is a positive event: user, place (in the user's order), visit, item, previous, weight,
    held_out, and lot (a number below 1 by which to sample users).
    An edge has source, target and the summed weight of the steps along it, held-out visits aside.
    """
    # Ties, such as the lines of one invoice, are shuffled: id order would invent a structure.
    in_order = Window.partitionBy("user").orderBy("time", F.xxhash64("user", "time", "item"))
    pause = F.col("time") - F.lag("time").over(in_order)
    gap = settings.visit_gap_minutes
    begins = pause.isNull() | (pause > gap * 60e6 if gap else F.lit(False))
    draw = F.pmod(F.xxhash64(F.lit(seed), "user", "visit"), F.lit(10_000))
    steps = (
        _thinned(events.where("label = 1"), seed)
        .withColumns({"begins": begins, "previous": F.lag("item").over(in_order)})
        .select(
            "user",
            F.row_number().over(in_order).alias("place"),
            F.max(F.when(F.col("begins"), F.col("time"))).over(in_order).alias("visit"),
            "item",
            F.when(~F.col("begins"), F.col("previous")).alias("previous"),
            (F.col("weight") if "weight" in events.columns else F.lit(1)).alias("weight"),
        )
        .withColumn("lot", F.pmod(F.xxhash64("user"), F.lit(10**9)) / 10**9)
        .withColumn("held_out", draw < settings.holdout * 10_000)
    )
    steps.write.parquet(str(folder / "steps"))
    (
        read(events.sparkSession, [folder / "steps"], steps.schema)
        .where("previous != item and not held_out")
        .groupBy(F.col("previous").alias("source"), F.col("item").alias("target"))
        .agg(F.sum("weight").alias("weight"))
        .write.parquet(str(folder / "edges"))
    )
