"""Bandits and off-policy estimates, in NumPy. It imports no Spark, torch or Airflow."""

from recmill.bandits.duel import Duel
from recmill.bandits.estimators import Logged, evaluate
from recmill.bandits.policies import POLICIES, EpsilonGreedy, LinUcb, Policy, Thompson, Ucb
from recmill.bandits.state import State, context_of

__all__ = [
    "POLICIES",
    "Duel",
    "EpsilonGreedy",
    "LinUcb",
    "Logged",
    "Policy",
    "State",
    "Thompson",
    "Ucb",
    "context_of",
    "evaluate",
]
