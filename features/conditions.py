"""`label` and `where`: SQL conditions over columns that were read as text.

Left to itself Spark would compare `'0.5' > 0` as integers and `'10' > '9'` as text, so each
column is first read as what the condition uses it for: a number, a truth value, or text.
"""

import re
from collections.abc import Callable

import sqlglot
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from sqlglot import exp

from features import values
from features.files import alias
from recmill.errors import InputError

READERS: dict[str, Callable[[Column], Column]] = {"number": values.number, "truth": values.truth}
ARITHMETIC = (
    exp.Add,
    exp.Sub,
    exp.Mul,
    exp.Div,
    exp.Mod,
    exp.Neg,
    exp.Abs,
    exp.Least,
    exp.Greatest,
)
ORDERING = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
LOGIC = (exp.And, exp.Or, exp.Not)


def _use(column: exp.Column) -> str:
    node = column.parent
    while isinstance(node, exp.Paren | exp.Coalesce):
        node = node.parent
    if node is None or isinstance(node, LOGIC):
        return "truth"
    if isinstance(node, ARITHMETIC):
        return "number"
    if not isinstance(node, exp.Predicate):
        return "text"
    if node.find(exp.Boolean):
        return "truth"
    literals = list(node.find_all(exp.Literal))
    if any(literal.is_string for literal in literals):
        return "text"
    return "number" if literals or isinstance(node, ORDERING) else "text"


class Condition:
    def __init__(self, text: str, key: str, section: str = "events") -> None:
        self.key = key
        self.is_column = not re.search(r"[=<>`(]|\b(in|is|not|and|or|r?like|between)\s", text, re.I)
        try:
            tree = exp.column(text) if self.is_column else sqlglot.parse_one(text, read="spark")
        except sqlglot.errors.SqlglotError:
            tree = None
        if not isinstance(tree, exp.Condition) or tree.find(exp.Query):
            raise InputError(
                f"{section}.{key}: {text!r} is not a column or an SQL condition such as"
                " `rating >= 4`. Put text in single quotes, and column names with spaces in"
                " backticks."
            )
        self.uses: dict[tuple[str, str], None] = {}
        """Each column, with what it is read as."""
        for column in list(tree.find_all(exp.Column)):
            name, use = ".".join(part.name for part in column.parts), _use(column)
            self.uses[name, use] = None
            column.set("table", None)
            column.set("this", exp.to_identifier(f"{alias(name)}_{use}"))
        self.sql = tree.sql("spark")

    @property
    def columns(self) -> list[str]:
        return [name for name, _ in self.uses]

    @property
    def numbers(self) -> list[str]:
        return [name for name, use in self.uses if use == "number"]

    def added_to(self, rows: DataFrame) -> DataFrame:
        """`rows` with the condition's value in a column named after its key."""
        typed = {
            f"{alias(name)}_{use}": READERS.get(use, F.trim)(F.col(alias(name)))
            for name, use in self.uses
        }
        return rows.withColumns(typed).withColumn(self.key, F.expr(self.sql).cast("boolean"))

    def problems(self) -> dict[str, Column]:
        """Reasons to reject a row: a value that is there, but is not what it is used as."""
        expected = {
            "number": "a number",
            "truth": f"0/1, true/false or yes/no (write a condition as `{self.key}`, such as >= 4)",
        }
        return {
            f"{name} is not {expected[use]}": ~values.absent(F.col(alias(name)))
            & F.col(f"{alias(name)}_{use}").isNull()
            for name, use in self.uses
            if use in READERS
        }
