"""Visits, and the directed, weighted graph of the items that follow each other in them."""

from pathlib import Path

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from features.spark import read
from recmill.config import Graph


def write_graph(events: DataFrame, settings: Graph, seed: int, folder: Path) -> None:
    """Write the tables `steps` and `edges`.

    A step is a positive event: user, place (in the user's order), visit, item, previous, held_out,
    and lot (a number below 1 by which to sample users).
    An edge has source, target and weight, and leaves out held-out visits.
    """
    # Ties, such as the lines of one invoice, are shuffled: id order would invent a structure.
    in_order = Window.partitionBy("user").orderBy("time", F.xxhash64("user", "time", "item"))
    pause = F.col("time") - F.lag("time").over(in_order)
    gap = settings.visit_gap_minutes
    begins = pause.isNull() | (pause > gap * 60e6 if gap else F.lit(False))
    draw = F.pmod(F.xxhash64(F.lit(seed), "user", "visit"), F.lit(10_000))
    steps = (
        events.where("label = 1")
        .withColumns({"begins": begins, "previous": F.lag("item").over(in_order)})
        .select(
            "user",
            F.row_number().over(in_order).alias("place"),
            F.max(F.when(F.col("begins"), F.col("time"))).over(in_order).alias("visit"),
            "item",
            F.when(~F.col("begins"), F.col("previous")).alias("previous"),
        )
        .withColumn("lot", F.pmod(F.xxhash64("user"), F.lit(10**9)) / 10**9)
        .withColumn("held_out", draw < settings.holdout * 10_000)
    )
    steps.write.parquet(str(folder / "steps"))
    (
        read(events.sparkSession, [folder / "steps"], steps.schema)
        .where("previous != item and not held_out")
        .groupBy(F.col("previous").alias("source"), F.col("item").alias("target"))
        .agg(F.count("*").alias("weight"))
        .write.parquet(str(folder / "edges"))
    )
