"""Coming back: to theatre, to a ward or to the emergency department; and never having left."""

import polars as pl

from periop.infections.admissions import admissions
from periop.infections.evidence.rows import as_evidence, first_of
from periop.infections.periods import neighbours
from periop.infections.watch import Watch
from periop.records.schema import PRECISION
from periop.timeline import day_number


def _operations(watch: Watch) -> pl.LazyFrame:
    later = (
        watch.records.derived(neighbours)
        .lazy()
        .filter("other_is_later")
        .join(watch.periods.lazy().select("surgery_id", "last_day"), on="surgery_id")
        .with_columns(time="other_incision_time", time_precision="other_incision_time_precision")
        .with_columns(day=day_number("time"))
        .filter(pl.col("day") <= pl.col("last_day"))
    )
    may_be_here = pl.col("same_site").fill_null(True)
    newly_dirty = pl.col("same_site") & (pl.col("other_wound_class") == 4) & (pl.col("wound_class") < 4)
    treats = watch.triggers.says("other_procedure", "operation_for_infection") | newly_dirty
    kind = first_of(
        (may_be_here & treats & (pl.col("day") >= 2), "operation_for_infection"),
        (may_be_here & pl.col("other_is_operation").fill_null(True), "return_to_theatre"),
        (pl.lit(True), "other_operation"),
    )
    name = pl.coalesce("other_procedure", "other_nhsn", "other_procedure_code", pl.lit("procedure not named"))
    return as_evidence(
        later,
        kind,
        pl.concat_str(name, pl.when(newly_dirty).then(pl.lit(", dirty wound")), ignore_nulls=True),
    )


def _treatments(watch: Watch) -> pl.LazyFrame:
    """Operations for infection, which share their codes and cultures with the operation that they treat."""
    since = (pl.col("operation_date") - pl.col("other_operation_date")).dt.total_days()
    treating = (
        watch.records.derived(neighbours)
        .lazy()
        .filter(
            ~pl.col("other_is_later"),
            pl.col("same_site").fill_null(True),
            since <= watch.definition.long_days,
        )
        .filter(watch.triggers.says("procedure", "operation_for_infection"))
        .with_columns(time="incision_time", time_precision="incision_time_precision", day=pl.lit(0, pl.Int64))
    )
    return as_evidence(treating, "treats_infection", pl.col("other_operation_date").cast(pl.String))


def _stays(watch: Watch) -> list[pl.LazyFrame]:
    admitted = watch.records.derived(admissions).rename(
        {"admitted": "time", "admitted_precision": "time_precision"}
    )
    own_admission = (pl.col("time") < pl.col("left_theatre")) | (
        pl.col("discharged") == pl.col("discharge_time")
    )
    readmitted = watch.during(admitted, "discharge_time").filter(
        pl.col("day") >= 1, ~own_admission.fill_null(False)
    )
    days = pl.format("{} days", day_number("discharged", "time"))
    visits = watch.records["stays"].filter(pl.col("kind") == "emergency")
    visited = watch.during(
        visits.select("patient_id", time="start_time", time_precision="start_time_precision")
    ).filter("after")
    limit = watch.triggers.long_stay_days
    long = (
        watch.periods.lazy()
        .with_columns(stayed=day_number("discharge_time"))
        .filter(pl.col("stayed") >= limit, pl.col("last_day") >= limit)
        .with_columns(
            time=watch.midnight(pl.col("operation_date") + pl.duration(days=limit)),
            time_precision=pl.lit("day", PRECISION),
            day=pl.lit(limit, pl.Int64),
        )
    )
    return [
        as_evidence(readmitted, "readmission", days),
        as_evidence(visited, "emergency_visit", pl.lit(None, pl.String)),
        as_evidence(long, "long_stay", pl.format("discharged {} days after surgery", "stayed")),
    ]


def evidence(watch: Watch) -> list[pl.LazyFrame]:
    return [_operations(watch), _treatments(watch), *_stays(watch)]
