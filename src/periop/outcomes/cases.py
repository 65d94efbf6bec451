"""Each operation's times, as the range that they could mean.

Every time here is a pair of microsecond counts, `x_lo` and `x_hi`, equal when the time is exact.
An event is "sure" if it holds across both ranges, and "possible" if it holds anywhere in them.
"""

from datetime import datetime

import polars as pl

from periop import timeline
from periop.records import Context, Records, times
from periop.records.times import micros

HOUR = 3_600_000_000
DAY = 24 * HOUR
NEVER = 1 << 62

# With no closure time, an operation is taken to have ended within this long of its incision.
_LONGEST_OPERATION = 12 * HOUR
# Operations spread over longer than this are a running log, which the extract's end has cut short.
_RUNNING_LOG = 3 * DAY


def bounds(time: str, name: str) -> dict[str, pl.Expr]:
    return {
        f"{name}_lo": timeline.earliest(time).dt.epoch("us"),
        f"{name}_hi": timeline.latest(time).dt.epoch("us"),
    }


def _clock_slack(operated: pl.DataFrame, context: Context) -> pl.Series:
    """An hour, where no zone is set and the clocks may have changed in the three days after incision."""
    exact = pl.col("trip_start_precision").replace({"day": "exact", "hour": "exact"})
    pair = operated.select(
        a="trip_start", b=pl.col("trip_start") + pl.duration(days=3), a_precision=exact, b_precision=exact
    )
    least, most = timeline.elapsed("a", "b", context)
    return pair.select((most > least).cast(pl.Int64) * HOUR).to_series()


def cases(records: Records) -> pl.DataFrame:
    """`operations`, numbered by `case`, with the bounds of its visit to theatre and of death."""
    operated = timeline.operations(records)
    dated = pl.col("trip_start_precision") == "day"
    day_31 = (pl.col("trip_start").dt.date() + pl.duration(days=31)).cast(pl.Datetime("us"))
    # Some zones skip midnight when the clocks go forward, so the day is found from its noon.
    noon = (day_31 + pl.duration(hours=12)).dt.replace_time_zone(records.context.zone)
    return (
        operated.with_columns(
            slack=0 if records.context.clock_known else _clock_slack(operated, records.context)
        )
        .lazy()
        .with_row_index("case")
        .with_columns(
            **bounds("trip_start", "start"),
            **bounds("trip_end", "end"),
            **bounds("death_time", "death"),
            next_lo=pl.col("next_trip_start").dt.epoch("us").fill_null(NEVER),
            day_30=noon.dt.truncate("1d").dt.epoch("us") - 1,
        )
        .with_columns(
            end_lo=pl.max_horizontal("end_lo", "start_lo"),
            end_hi=pl.coalesce(
                "end_hi", pl.col("start_hi") + pl.when(dated).then(0).otherwise(_LONGEST_OPERATION)
            ),
        )
        .with_columns(
            hour_48_lo=pl.col("end_lo") + 48 * HOUR - pl.col("slack"),
            hour_48_hi=pl.col("end_hi") + 48 * HOUR + pl.col("slack"),
        )
        .collect()
    )


def beside(operated: pl.DataFrame, events: pl.DataFrame | pl.LazyFrame, *columns: str) -> pl.LazyFrame:
    """Each operation's bounds beside each event of its patient."""
    own = (
        "case",
        "patient_id",
        "start_lo",
        "start_hi",
        "end_lo",
        "end_hi",
        "hour_48_lo",
        "hour_48_hi",
        *columns,
    )
    return events.lazy().join(operated.lazy().select(own), on="patient_id")


def with_facts(operated: pl.DataFrame, *facts: pl.LazyFrame) -> pl.DataFrame:
    """Adds facts that have at most one row for each `case`. An absent flag is false."""
    rows = operated.lazy()
    for fact in facts:
        flags = [name for name, dtype in fact.collect_schema().items() if dtype == pl.Boolean]
        rows = rows.join(fact, on="case", how="left", maintain_order="left").with_columns(
            pl.col(flags).fill_null(False)
        )
    return rows.collect()


def unread(records: Records, table: str) -> pl.DataFrame:
    """Rows of a table that were set aside: `subject`, and the day or more that they could be about."""
    time = pl.col("time").dt.epoch("us")
    midnight = pl.col("time") == pl.col("time").dt.truncate("1d")
    return (
        records["unread"]
        .filter(table=table)
        .select(
            "patient_id",
            "subject",
            at_lo=time.fill_null(-NEVER),
            at_hi=(time + midnight * DAY).fill_null(NEVER),
        )
    )


def cut_short(context: Context, reach: datetime, deadline: pl.Expr) -> pl.Expr:
    """Whether more may yet be charted before `deadline`, in records that go as far as `reach`.

    Over `admissions.admitted`. The last result of a few finished cases is where their care ended, and
    no cut; but a running log of operations, a stay still open, or the present moment is one.
    """
    first, last = context.spans["surgeries"]
    running = first is not None and last is not None and micros(last) - micros(first) > _RUNNING_LOG
    left = pl.min_horizontal("discharge_hi", "death_hi") <= micros(context.as_of)
    cut = pl.col("still_in") | running | (deadline > micros(times.now()))
    return (deadline > micros(reach)) & cut & ~left.fill_null(False)


def number(value: str | pl.Expr, decimals: int = 2) -> pl.Expr:
    """A number for a reason, with no trailing zero."""
    value = pl.col(value) if isinstance(value, str) else value
    return value.cast(pl.Float64).round(decimals).cast(pl.String).str.strip_suffix(".0")
