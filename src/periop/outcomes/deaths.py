"""Death in hospital, and death within 30 days."""

import polars as pl

from periop.outcomes.admissions import admitted
from periop.outcomes.cases import HOUR
from periop.outcomes.causes import Cause
from periop.outcomes.ladder import charted, decide, no, unknown, yes
from periop.records import Records
from periop.records.times import micros
from periop.timeline import day_number, shown

# The discharge of a patient who died is sometimes timed a little before the death.
_PAPERWORK = HOUR


def deaths(records: Records, labelled_death: pl.Series) -> pl.DataFrame:
    """`death` and `death_30d`. `labelled_death` is true where a label says the patient died in hospital."""
    context = records.context
    as_of, outside = micros(context.as_of), context.coverage.deaths_after_discharge
    died, day = pl.col("death_lo").is_not_null(), day_number("death_time", "trip_start")
    when = pl.format("died on day {}, {}", day, shown("death_time"))
    wrong = pl.col("death_time_precision").eq_missing("unreadable") | (
        pl.col("death_hi") < pl.col("start_lo")
    )
    after_discharge = pl.col("death_lo") > pl.col("discharge_hi") + _PAPERWORK
    listed = pl.col("patient_id").is_in(records["patients"]["patient_id"].implode())
    unread = pl.col("patient_id").is_in(records["unread"].filter(table="patients")["patient_id"].implode())
    unrecorded = (
        unknown(not records.has("patients"), Cause.NO_DEATHS),
        unknown(unread, Cause.UNREAD_ROW),
        unknown(~listed, Cause.NOT_LISTED),
    )
    month_over = pl.col("day_30") <= as_of
    labelled = pl.lit(labelled_death).fill_null(False)
    seen_later = (
        (pl.col("discharge_lo") > pl.col("day_30"))
        | (pl.col("still_in") & month_over)
        | (day_number("next_admission", "trip_start") > 30)
        | (day_number("next_trip_start", "trip_start") > 30)
    )
    rows = records.derived(admitted)
    # A death in a later admission is still one that the hospital saw for itself.
    elsewhere = after_discharge & pl.col("next_admission").is_null()
    return rows.select(
        *decide(
            "death",
            unknown(wrong, Cause.BAD_DEATH_TIME),
            yes(died & (pl.col("death_hi") <= pl.col("end_lo")), when),
            yes(died & (pl.col("still_in") | ~after_discharge), when),
            unknown(died & pl.col("stay_unread"), Cause.UNREAD_ROW),
            no(after_discharge, "died after discharge"),
            *unrecorded,
            unknown(pl.col("still_in"), Cause.STILL_IN),
            no(~died & (pl.col("discharge_hi").is_not_null() | month_over), unless_uncharted=Cause.NO_DEATHS),
            unknown(pl.col("has_stay"), Cause.NO_DISCHARGE),
            unknown(True, Cause.NO_STAY),
        ),
        *decide(
            "death_30d",
            unknown(wrong, Cause.BAD_DEATH_TIME),
            yes(day <= 30, when),
            no(died, when),
            yes(
                labelled & (pl.col("discharge_hi") <= pl.col("day_30")),
                "labelled as dying in a stay that ended by day 30",
            ),
            no(seen_later, "seen alive after day 30"),
            unknown(labelled, Cause.NO_DEATHS),
            *unrecorded,
            unknown(outside is False, Cause.NO_OUTSIDE_DEATHS),
            unknown(~month_over, Cause.STILL_OPEN),
            no(True, unless_uncharted=None if outside else Cause.NO_OUTSIDE_DEATHS),
        ),
        (died | bool(outside)).alias(charted(Cause.NO_DEATHS)),
        elsewhere.fill_null(False).alias(charted(Cause.NO_OUTSIDE_DEATHS)),
    )
