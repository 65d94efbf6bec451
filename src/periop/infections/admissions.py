"""Stays joined into admissions, so that a move between wards is not a readmission."""

import polars as pl

from periop.records import Records
from periop.timeline import latest

_TRANSFER = pl.duration(hours=4)


def admissions(records: Records) -> pl.DataFrame:
    """`patient_id`, `admitted`, its precision, `discharged` (null if not recorded), and `until`.

    `until` is the last moment that the patient may have been in hospital.
    """
    kind = pl.col("kind").fill_null("inpatient")
    next_admission = (
        pl.when(kind == "inpatient").then("start_time").shift(-1).backward_fill().over("patient_id")
    )
    # A stay whose end is missing has ended by the time the next admission begins.
    assumed_end = pl.max_horizontal("start_time", next_admission - pl.duration(days=1))
    lasting = pl.col("end_time").is_null() & next_admission.is_null()
    forever = pl.col("start_time") + pl.duration(days=36_500)
    reach = pl.col("until").cum_max().shift().over("patient_id")
    return (
        records["stays"]
        .lazy()
        .filter(kind.is_in(["inpatient", "icu"]))
        .sort("patient_id", "start_time", "end_time")
        .with_columns(
            until=pl.when(lasting).then(forever).otherwise(pl.coalesce(latest("end_time"), assumed_end))
        )
        .with_columns(admission=(pl.col("start_time") > reach + _TRANSFER).fill_null(True).cum_sum())
        .group_by("admission")
        .agg(
            pl.first("patient_id"),
            pl.max("until"),
            admitted=pl.first("start_time"),
            admitted_precision=pl.first("start_time_precision"),
            discharged=pl.when(pl.col("end_time").null_count() == 0).then(pl.max("end_time")),
        )
        .drop("admission")
        .collect()
    )
