"""How much of each period the records saw, and whether that is enough to say anything."""

from enum import StrEnum

import polars as pl

from periop import terms
from periop.infections.evidence.rows import first_of
from periop.infections.watch import Watch
from periop.timeline import around, day_number

DETECTING = ("codes", "cultures", "medications", "notes")
"""The tables that can show an infection. Vital signs and stays alone cannot."""
INPUTS = (*DETECTING, "orders", "measurements")

_LATE_VISIT = pl.duration(days=14)  # a visit soon after the period still tells how it went
_SEEN_BY_DAY = 14  # with no discharge date, a record this late stands for contact


class FollowUp(StrEnum):
    COMPLETE = "complete"
    OPEN = "still under surveillance"
    NO_CONTACT = "no contact after discharge"
    CANNOT_ASSESS = "cannot assess"


class Cause(StrEnum):
    NO_TABLES = "no codes, cultures, medications or notes reach its period"
    NO_RECORDS = "nothing is recorded after the operation"
    SET_ASIDE = "a row that could not be read may be evidence"


def _last_seen(watch: Watch) -> pl.LazyFrame:
    """`recorded`: the last clinical record in the period. `seen`: the last sign of the patient in person."""
    records = watch.records

    def events(table: str, time: pl.Expr, seen: pl.Expr, clinical: bool = True) -> pl.LazyFrame:
        bit = pl.lit(1 << INPUTS.index(table) if clinical else 0, pl.UInt8)
        return records[table].lazy().select("patient_id", time=time, seen=seen, tables=bit)

    time = pl.col("time")
    discharge_letter = pl.col("kind").str.contains("(?i)discharge|alta").fill_null(False)
    every = pl.concat(
        [
            *(events(table, time, time) for table in ("measurements", "cultures", "orders", "medications")),
            events("notes", time, pl.when(~discharge_letter).then(time)),
            events("codes", pl.coalesce("end_time", time), time),
            events("stays", pl.col("start_time"), pl.col("start_time"), clinical=False),
            events("surgeries", pl.col("incision_time"), pl.col("incision_time"), clinical=False),
        ]
    )
    until = pl.col("watched_until")
    clinical = (pl.col("tables") > 0) & (pl.coalesce("seen", time) <= until)
    return (
        watch.periods.lazy()
        .select("surgery_id", "patient_id", "left_theatre", "watched_until")
        .join(every, on="patient_id")
        .select(
            "surgery_id",
            recorded=pl.when(clinical).then(time),
            tables=pl.when(clinical & (time >= pl.col("left_theatre"))).then("tables"),
            seen=pl.when(pl.col("seen") <= until + _LATE_VISIT).then("seen"),
        )
        .group_by("surgery_id")
        .agg(pl.max("recorded", "seen"), pl.col("tables").bitwise_or())
    )


def _set_aside(watch: Watch) -> pl.Series:
    """The operations that an unread row could have flagged."""
    taught, table = watch.context.taught, pl.col("table")
    unread = watch.records["unread"].filter(table.is_in([*DETECTING, "orders"]))
    drugs = terms.read_drugs(unread.select(drug="subject"), taught)["drug_state"]
    unread = unread.filter((table != "medications") | pl.lit(drugs).ne_missing("other"))
    watched = watch.periods.select("surgery_id", "patient_id", "day_start", "left_theatre", "watched_until")
    # A discharge code is dated at the start of its admission, which may be before the operation.
    start = pl.col("day_start") - pl.duration(days=30)
    dated = around(watched, unread, start, pl.col("watched_until")).filter(
        (table == "codes") | (pl.col("time") >= pl.col("left_theatre"))
    )
    undated = watched.join(unread.filter(pl.col("time").is_null()), on="patient_id", how="semi")
    return pl.concat([dated["surgery_id"], undated["surgery_id"]])


def follow_up(watch: Watch) -> pl.DataFrame:
    """Each operation's `follow_up`, and the `cause` if it cannot be assessed.

    `sources` lists the tables with rows of this patient after surgery; `not_covered`, those that hold
    nobody's for part of the period.
    """
    seen_day = day_number("seen")
    home_day = pl.coalesce(day_number("discharge_time"), pl.when("outpatient").then(0))
    end_day = (pl.col("period_end") - pl.col("operation_date")).dt.total_days()
    state = first_of(
        (pl.col("is_open"), FollowUp.OPEN),
        (
            (pl.col("period_end") < pl.col("planned_end")) | (home_day >= end_day) | (seen_day > home_day),
            FollowUp.COMPLETE,
        ),
        (home_day.is_not_null(), FollowUp.NO_CONTACT),
        (seen_day >= _SEEN_BY_DAY, FollowUp.COMPLETE),
        (pl.lit(True), FollowUp.CANNOT_ASSESS),
    )
    postoperative = (day_number("recorded") >= 1) & (pl.col("recorded") > pl.col("trip_end")).fill_null(True)
    cause = first_of(
        (~pl.any_horizontal(map(watch.reaches, DETECTING)), Cause.NO_TABLES),
        (pl.col("surgery_id").is_in(_set_aside(watch).implode()), Cause.SET_ASIDE),
        (~postoperative.fill_null(False), Cause.NO_RECORDS),
    )
    missing = (pl.when(~watch.covers(table)).then(pl.lit(table)) for table in DETECTING)
    present = (
        pl.when((pl.col("tables") & (1 << bit)) > 0).then(pl.lit(table)) for bit, table in enumerate(INPUTS)
    )
    return (
        watch.periods.lazy()
        .join(_last_seen(watch), on="surgery_id", how="left", maintain_order="left")
        .select(
            "surgery_id",
            follow_up=state,
            cause=cause,
            not_covered=pl.concat_str(missing, separator=", ", ignore_nulls=True),
            sources=pl.concat_str(present, separator=", ", ignore_nulls=True),
        )
        .with_columns(
            pl.col("not_covered", "sources").replace("", None),
            # With no table that could show an infection, a visit or a death does not complete anything.
            follow_up=pl.when(
                (pl.col("cause") == Cause.NO_TABLES.value) & (pl.col("follow_up") != FollowUp.OPEN.value)
            )
            .then(pl.lit(FollowUp.CANNOT_ASSESS.value))
            .otherwise("follow_up"),
        )
        .collect()
    )
