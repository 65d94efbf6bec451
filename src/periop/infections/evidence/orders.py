"""Orders for drainage, wound care, imaging and an infection specialist."""

import polars as pl

from periop.infections.evidence.rows import as_evidence, first_of
from periop.infections.watch import Watch

# Drains and check films on the first day or two are part of the operation.
_FROM_DAY = 2


def ordered(watch: Watch) -> pl.DataFrame:
    """The orders of each period, with their `kind` of evidence, if any."""
    rows = watch.records["orders"].select("patient_id", "time", "time_precision", "name")
    kinds = ("drainage", "wound_care", "infection_consult", "imaging")
    named = rows.select(pl.col("name").unique()).with_columns(
        kind=first_of(*((watch.triggers.says("name", kind), kind) for kind in kinds))
    )
    return watch.during(rows.join(named, on="name"))


def evidence(watch: Watch) -> list[pl.LazyFrame]:
    return [
        as_evidence(watch.view(ordered).filter(pl.col("day") >= _FROM_DAY), pl.col("kind"), pl.col("name"))
    ]
