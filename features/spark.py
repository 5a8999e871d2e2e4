"""The Spark session, and reading and writing tables by day."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from features.layout import list_files
from recmill.config import Config
from recmill.errors import InputError, NoFiles
from recmill.warehouse import Output, fingerprint

SMALL_LOG = 20_000_000
"""In bytes."""


def _tuning(config: Config) -> str:
    """Java's optimising compiler costs a small log more time than it saves. After a large one,
    Java should hand its memory back for training, which takes a full collection once it is idle."""
    with suppress(NoFiles):
        if (
            not SparkSession.getActiveSession()
            and sum(file.stat().st_size for file in list_files(config.events)) > SMALL_LOG
        ):
            return (
                "-XX:+UseG1GC -XX:G1PeriodicGCInterval=5000 -XX:-G1PeriodicGCInvokesConcurrent"
                " -XX:MaxHeapFreeRatio=50"
            )
    return "-XX:+UseParallelGC -XX:TieredStopAtLevel=1"


def session(config: Config) -> SparkSession:
    """This process's session. The first call starts it."""
    # The environment's own Java, if `make install` had to fetch one.
    if (own := Path(sys.prefix) / "java" / "lib" / "jvm").is_dir():
        os.environ["JAVA_HOME"] = str(own)
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError("Spark needs Java 17 or newer: put `java` on PATH, or set JAVA_HOME.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # For workers that score lists.
    quiet = f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}"
    settings: dict[str, str | int | float | bool] = {
        "spark.app.name": f"recmill {config.name}",
        "spark.master": config.spark.master,
        "spark.driver.memory": "4g",
        "spark.driver.defaultJavaOptions": f"{_tuning(config)} {quiet}",
        # Never used, but Spark would create it in the working directory.
        "spark.sql.warehouse.dir": tempfile.gettempdir(),
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.legacy.javaCharsets": True,
        "spark.sql.legacy.parquet.nanosAsLong": True,
        "spark.sql.legacy.timeParserPolicy": "CORRECTED",
        "spark.sql.sources.partitionColumnTypeInference.enabled": False,
        "spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": 2,
        "spark.hadoop.mapreduce.fileoutputcommitter.marksuccessfuljobs": False,
    }
    if config.spark.master.startswith(("local", "spark://127.0.0.1:", "spark://localhost:")):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        settings |= {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.sql.shuffle.partitions": 4 * (os.cpu_count() or 1),
            "spark.sql.sources.parallelPartitionDiscovery.threshold": 100_000,
        }
    if config.spark.is_cluster:
        # A task that waits for another's output must give its cores back, or both wait for ever.
        settings |= {
            "spark.dynamicAllocation.enabled": True,
            "spark.dynamicAllocation.executorIdleTimeout": "30s",
            "spark.dynamicAllocation.shuffleTracking.enabled": True,
            "spark.dynamicAllocation.shuffleTracking.timeout": "60s",
        }
    # Results depend on these, so they are not the user's to set.
    fixed: dict[str, str | bool] = {
        "spark.sql.session.timeZone": config.timezone,
        "spark.sql.ansi.enabled": False,
        "spark.sql.caseSensitive": True,
    }
    try:
        return SparkSession.builder.config(
            map={**settings, **config.spark.conf, **fixed}
        ).getOrCreate()
    except (PySparkException, Py4JJavaError) as error:
        if config.spark.is_cluster and "parse Master URL" not in str(error):
            raise  # An outage, which a retry may outlast.
        cause = str(getattr(error, "java_exception", error)).splitlines()[0]
        raise InputError(
            f"Spark did not start. It needs Java 17 or newer; check JAVA_HOME and `spark`. {cause}"
        ) from None


def col(name: str) -> Column:
    """The column with exactly this name, dots and all."""
    return F.col("`" + name.replace("`", "``") + "`")


def literal_paths(paths: Iterable[Path]) -> list[str]:
    """Spark reads every path as a glob."""
    return [re.sub(r"([\\*?\[\]{}])", r"\\\1", str(path)) for path in paths]


def read(spark: SparkSession, paths: Iterable[Path], schema: StructType | None = None) -> DataFrame:
    reader = spark.read.schema(schema) if schema else spark.read
    return reader.parquet(*literal_paths(paths))


def read_days(spark: SparkSession, outputs: Iterable[Output]) -> DataFrame:
    """The rows of outputs that `write_days` made, with their `day`."""
    rows = read(spark, [output.path for output in outputs])
    day = F.regexp_extract("_metadata.file_path", r"/day=([-\d]+)/[^/]+$", 1)
    return rows.withColumn("day", day.cast("date"))


def row_hash(columns: Iterable[str]) -> Column:
    """Summed over rows, wrapping round, it is a digest that their order does not change."""
    # The flags keep nulls in their place: Spark's hashes skip them.
    return F.xxhash64(*(part for c in map(col, columns) for part in (c.isNull(), c)))


def write_days(
    rows: DataFrame, days: list[date], folder: Path, **totals: Column
) -> dict[date, Output]:
    """Write a folder per day. Each output has its content's digest, its `rows` and the `totals`."""
    rows.write.partitionBy("day").parquet(str(folder), mode="append")
    stats = (
        read(rows.sparkSession, [folder], rows.schema)
        .groupBy("day")
        .agg(
            F.sum(row_hash(c for c in rows.columns if c != "day")).alias("digest"),
            F.count("*").alias("rows"),
            *(total.alias(name) for name, total in totals.items()),
        )
    )
    metas = {row["day"]: row.asDict() for row in stats.collect()}
    return {
        day: Output(folder / f"day={day}", fingerprint(metas[day].pop("digest")), metas[day])
        for day in days
    }
