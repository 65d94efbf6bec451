"""The answers that results give. Missing data always has its own."""

from enum import StrEnum


class Verdict(StrEnum):
    MET = "met"
    NOT_MET = "not met"
    NOT_APPLICABLE = "not applicable"
    CANNOT_ASSESS = "cannot assess"


class Outcome(StrEnum):
    YES = "yes"
    NO = "no"
    EXCLUDED = "excluded"
    CANNOT_ASSESS = "cannot assess"
