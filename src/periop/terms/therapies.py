"""Invasive ventilation, dialysis, and the therapies that are neither."""

import re
from functools import lru_cache

import polars as pl

from periop.terms.distinct import CACHED, Taught, lessons, one_of, resolved
from periop.terms.words import data, plain

THERAPIES = ("ventilation", "intubation", "oxygen", "dialysis", "other")


@lru_cache(CACHED)
def therapy(text: str | None) -> str | None:
    written = plain(text)
    return next((r["therapy"] for r in data("therapies")["rules"] if re.search(r["pattern"], written)), None)


def read_therapies(therapies: pl.DataFrame, taught: Taught = None) -> pl.DataFrame:
    """Adds `therapy`: one of `THERAPIES`, or null if unresolved. Masks and high flow are "oxygen"."""
    lesson = lessons(taught, "therapy")

    def resolve(text: str | None) -> tuple[str | None]:
        meaning = lesson(text)
        return (one_of(meaning, THERAPIES, "therapy") if meaning else therapy(text),)

    return resolved(therapies, ["kind"], resolve, {"therapy": pl.String})
