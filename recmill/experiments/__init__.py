"""A/B tests and interleaving, as pure functions. It imports no Spark, torch or Airflow."""

from recmill.experiments.analysis import Effect, Outcome, balance, compare, sample_ratio
from recmill.experiments.assignment import arm_of, arm_sql, bucket, bucket_sql, takes_part
from recmill.experiments.estimates import Estimate, level
from recmill.experiments.interleaving import credit, preference, team_draft
from recmill.experiments.planning import users_needed

__all__ = [
    "Effect",
    "Estimate",
    "Outcome",
    "arm_of",
    "arm_sql",
    "balance",
    "bucket",
    "bucket_sql",
    "compare",
    "credit",
    "level",
    "preference",
    "sample_ratio",
    "takes_part",
    "team_draft",
    "users_needed",
]
