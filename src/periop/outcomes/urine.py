"""KDIGO's urine output criteria (KDIGO 2012, 2.1.2), from volumes charted at any interval."""

import numpy as np
import polars as pl

from periop.outcomes.cases import HOUR
from periop.outcomes.creatinine import WEEK

# Stage, hours, and the mean output in mL/kg/h to be below.
# KDIGO gives anuria no figure; this is 100 mL a day at 80 kg.
_CRITERIA = ((1, 6, 0.5), (2, 12, 0.5), (3, 24, 0.3), (3, 12, 0.05))
# A volume covers the time since the last one, if that is a shift or a day.
# Any other gap is a break in charting.
_SHIFT = 13 * HOUR
_CATHETER = 2 * HOUR
_DAILY = (23 * HOUR, 25 * HOUR)


def _stages(case: np.ndarray, at: np.ndarray, ml: np.ndarray, kg: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The stage reached at each volume. Rows are in order of case and time."""
    gap = np.diff(at, prepend=at[0])
    joined = (np.diff(case, prepend=-1) == 0) & ((gap <= _SHIFT) | ((gap >= _DAILY[0]) & (gap <= _DAILY[1])))
    # Charts write 1 for a void that nobody measured. Neither its interval nor the next is known.
    unmeasured = (ml == 1) & (gap > _CATHETER)
    joined &= ~(unmeasured | np.roll(unmeasured, 1))
    # The first volume of a run covers the interval that follows it, but no time before closure.
    following = np.append(np.where(joined, gap, 0)[1:], 0)
    covers = np.where(joined, gap, np.minimum(following, at - end))
    run_start = np.maximum.accumulate(np.where(joined, 0, np.arange(len(at))))
    # Whole microlitres keep the sums exact, so that no patient's result depends on the rows before it.
    clock, volume = (
        np.concatenate([[0], np.cumsum(x)]) for x in (covers, np.rint(ml * 1000).astype(np.int64))
    )
    stages = np.zeros(len(at), np.int8)
    starts = {
        hours: np.searchsorted(clock, clock[1:] - hours * HOUR, "right") - 1 for _, hours, _ in _CRITERIA
    }
    for stage, hours, rate in _CRITERIA:
        first = starts[hours]
        passed, limit = volume[1:] - volume[first], (clock[1:] - clock[first]) * kg * (1000 * rate / HOUR)
        # No urine at all is below the limit at any weight.
        stages[(first >= run_start) & ((passed < limit * (1 - 1e-9)) | (passed == 0))] = stage
    return stages


def _worst(windows: pl.DataFrame, volumes: pl.DataFrame) -> pl.LazyFrame:
    """Each window's worst `stage`, and whether it has `lost` a volume that could not be used."""
    timed = pl.col("value").is_not_null() & (pl.col("at_lo") == pl.col("at_hi"))
    rows = (
        volumes.lazy()
        .join(windows.lazy(), on="patient_id", maintain_order="left")
        .filter(pl.col("at_hi") > pl.col("since"), pl.col("at_lo") <= pl.col("until"))
        .select(pl.col("case").cast(pl.Int64), "at_lo", "value", "weight", "since", usable=timed)
        .collect()
    )
    lost = rows.filter(~pl.col("usable"))["case"]
    # One key sorts several times faster than two.
    rows = rows.filter("usable").sort(pl.col("case") * 2 * WEEK + pl.col("at_lo") - pl.col("since"))
    # Two drains charted at one time are one volume.
    repeat = (pl.col("case").diff() == 0) & (pl.col("at_lo").diff() == 0)
    if rows.select(repeat.any()).item():
        rows = rows.group_by("case", "at_lo", maintain_order=True).agg(
            pl.sum("value"), pl.first("weight", "since")
        )
    columns = rows.select("case", "at_lo", "value", "weight", "since")
    stages = _stages(*(column.to_numpy() for column in columns)) if len(rows) else np.zeros(0)
    return (
        rows.select("case", stage=pl.Series(stages, dtype=pl.Int8))
        .lazy()
        .group_by("case")
        .agg(pl.max("stage"))
        .select(pl.col("case").cast(pl.UInt32), "stage", lost=pl.col("case").is_in(lost.implode()))
    )


def urine_facts(operated: pl.DataFrame, volumes: pl.DataFrame) -> list[pl.LazyFrame]:
    """`urine_stage` over the 7 days after closure; `urine_stage_hi` over all they could be, if it is inexact.

    `urine_unusable` says that a volume is missing from the sums.
    """
    own = ("patient_id", "case", "weight")
    sure = operated.select(*own, since="end_hi", until=pl.col("end_lo") + WEEK)
    inexact = operated.filter(pl.col("end_lo") < pl.col("end_hi"))
    possible = inexact.select(*own, since="end_lo", until=pl.col("end_hi") + WEEK)
    return [
        _worst(sure, volumes).select("case", urine_stage="stage", urine_unusable="lost"),
        _worst(possible, volumes).select("case", urine_stage_hi="stage"),
    ]
