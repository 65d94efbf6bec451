"""An outcome as an ordered list of conditions, of which the first that holds gives the answer."""

from typing import NamedTuple

import polars as pl

from periop.outcomes.causes import Cause
from periop.records.verdicts import Outcome


class Rung(NamedTuple):
    holds: pl.Expr
    answer: Outcome
    reason: pl.Expr
    unless_uncharted: Cause | None = None


def _text(reason: str | pl.Expr | None) -> pl.Expr:
    return reason if isinstance(reason, pl.Expr) else pl.lit(reason, pl.String)


def yes(holds: pl.Expr, reason: str | pl.Expr) -> Rung:
    return Rung(holds, Outcome.YES, _text(reason))


def no(
    holds: pl.Expr | bool, reason: str | pl.Expr | None = None, *, unless_uncharted: Cause | None = None
) -> Rung:
    """`unless_uncharted` marks a "no" that stands only if the hospital charts such events at all."""
    return Rung(pl.lit(True) & holds, Outcome.NO, _text(reason), unless_uncharted)


def excluded(holds: pl.Expr, reason: str | pl.Expr) -> Rung:
    return Rung(holds, Outcome.EXCLUDED, _text(reason))


def unknown(holds: pl.Expr | bool, cause: Cause) -> Rung:
    return Rung(pl.lit(True) & holds, Outcome.CANNOT_ASSESS, _text(cause.text))


def decide(name: str, *rungs: Rung) -> list[pl.Expr]:
    """The columns `name`, `name_reason` and `name_unless`. A condition that is null does not hold."""
    first = pl.coalesce(pl.when(rung.holds).then(place) for place, rung in enumerate(rungs)).cast(pl.UInt32)
    answers = pl.Series([rung.answer.value for rung in rungs])
    doubts = pl.Series([r.unless_uncharted and r.unless_uncharted.name for r in rungs], dtype=pl.String)
    reason = pl.coalesce(pl.when(first == place).then(rung.reason) for place, rung in enumerate(rungs))
    return [
        pl.lit(answers).gather(first).alias(name),
        reason.alias(f"{name}_reason"),
        pl.lit(doubts).gather(first).alias(f"{name}_unless"),
    ]


def charted(cause: Cause) -> str:
    """The column that says whether a patient has a row of the kind whose absence `cause` reports."""
    return f"charted_{cause.name}"
