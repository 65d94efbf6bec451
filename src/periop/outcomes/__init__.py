"""Kidney injury, respiratory failure, death, intensive care and readmission after each operation."""

from periop.outcomes.causes import Cause
from periop.outcomes.derive import OUTCOMES, finish, outcomes
from periop.outcomes.kidney import kidney_injury

__all__ = ["OUTCOMES", "Cause", "finish", "kidney_injury", "outcomes"]
