"""Text to numbers, labels and times. Each gives null for text that it does not recognise.

Spark's casts alone are too lenient: they read `12:30:00` as today and `170406` as a year.
"""

from pyspark.sql import Column
from pyspark.sql import functions as F

NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d?:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?$"
# The digits of an epoch time from 1973 to 2286 tell its unit. The values are microseconds per unit.
EPOCHS = {"9,10": "1000000", "12,13": "1000", "15,16": "1", "18,19": "0.001"}


def blank(text: Column) -> Column:
    return text.isNull() | (F.trim(text) == "")


def absent(text: Column) -> Column:
    """Blank, or one of the usual ways to write that a number is missing."""
    return blank(text) | F.lower(F.trim(text)).isin("na", "n/a", "nan", "null", "none", "\\n")


def number(text: Column) -> Column:
    value = F.when(text.rlike(NUMBER), text.cast("double"))
    return F.when(F.abs(value) < 1e38, value)  # Features are 32-bit floats.


def truth(text: Column) -> Column:
    word = F.lower(F.trim(text))
    return F.when(word.isin("1", "1.0", "true", "yes"), True).when(
        word.isin("0", "0.0", "false", "no"), False
    )


def vector(text: Column) -> Column:
    parts = F.split(F.btrim(text, F.lit("[] \t\n")), r"[,\s]+")
    values = F.transform(parts, lambda part: number(part).cast("float"))
    return F.when(F.forall(values, lambda value: value.isNotNull()), values)


def micros(text: Column, pattern: str | None = None) -> Column:
    """Microseconds since the epoch. A time with no offset is local to the session's zone."""
    text = F.trim(text)
    if pattern:
        return F.unix_micros(F.try_to_timestamp(text, F.lit(pattern)))
    # Spark does not accept an offset right after the minutes.
    iso = F.regexp_replace(text, r"([T ]\d\d?:\d\d)( ?[-+ZU])", "$1:00$2")
    result = F.when(text.rlike(ISO), F.unix_micros(iso.try_cast("timestamp")))
    for digits, scale in EPOCHS.items():
        epoch = (text.cast("decimal(26,6)") * F.expr(scale)).cast("long")
        result = result.when(text.rlike(rf"^\d{{{digits}}}(\.\d+)?$"), epoch)
    return result.when(
        text.rlike(r"^(19|20)\d{6}$"), F.unix_micros(F.try_to_timestamp(text, F.lit("yyyyMMdd")))
    )


def day_of(microseconds: Column) -> Column:
    return F.to_date(F.timestamp_micros(microseconds))
