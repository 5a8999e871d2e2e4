"""Text to numbers, labels and times. Each gives null for text that it does not recognise.

Spark's casts alone are too lenient: they read `12:30:00` as today and `170406` as a year.
"""

from pyspark.sql import Column
from pyspark.sql import functions as F

NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
ISO = r"^\d{4}-\d\d?-\d\d?([T ]\d\d?:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?$"
PLAIN = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d$"
DIGITS = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?$"
"""Such as 20240131 and 202401310930, which as epoch milliseconds would be in the 1970s."""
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
    return F.when(word.rlike(r"^(1([.,]00?)?|t(rue)?|y(es)?)$"), True).when(
        word.rlike(r"^(0([.,]00?)?|f(alse)?|no?)$"), False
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

    def parsed(value: Column, form: str) -> Column:
        return F.unix_micros(F.try_to_timestamp(value, F.lit(form)))

    result = F.when(text.rlike(PLAIN), F.unix_micros(text.try_cast("timestamp")))
    result = result.when(text.rlike(DIGITS), parsed(F.rpad(text, 14, "0"), "yyyyMMddHHmmss"))
    for digits, scale in EPOCHS.items():
        epoch = (text.cast("decimal(26,6)") * F.expr(scale)).cast("long")
        result = result.when(text.rlike(rf"^\d{{{digits}}}(\.\d+)?$"), epoch)
    dashed = F.regexp_replace(F.upper(text), r"^(\d{4})([/.])(\d\d?)\2", "$1-$3-")
    # Spark does not accept an offset right after the minutes.
    iso = F.regexp_replace(dashed, r"([T ]\d\d?:\d\d)( ?[-+ZU])", "$1:00$2")
    clock = F.regexp_replace(dashed, r"[ \u00a0\u202f]*([AP]M)$", " $1")
    result = result.when(dashed.rlike(ISO), F.unix_micros(iso.try_cast("timestamp")))
    return result.when(dashed.endswith("M"), parsed(clock, "yyyy-M-d h:mm[:ss] a"))


def day_of(microseconds: Column) -> Column:
    return F.to_date(F.timestamp_micros(microseconds))
