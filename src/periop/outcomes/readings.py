"""The measurements that kidney staging reads."""

import polars as pl

from periop import terms
from periop.outcomes.cases import bounds, unread
from periop.records import Records

_MEASURES = ("creatinine", "urine_output", "weight", "height")


def readings(records: Records) -> dict[str, pl.DataFrame]:
    """For each measure: `patient_id`, `at_lo`, `at_hi` and `value`, which is null if the row is unusable."""
    taught = records.context.taught
    rows = records["measurements"].select("patient_id", "time", "time_precision", "name", "value", "unit")
    read = terms.read_measurements(rows, taught, only=_MEASURES).select(
        "patient_id", "measure", **bounds("time", "at"), value=pl.when("plausible").then("canonical_value")
    )
    lost = unread(records, "measurements").with_columns(value=pl.lit(None, pl.Float64))
    # A row with no name may have been a creatinine.
    lost = lost.with_columns(name=pl.col("subject").fill_null("creatinine"))
    both = pl.concat([read, terms.read_measurements(lost, taught, only=_MEASURES).select(read.columns)])
    return {name: both.filter(measure=name).drop("measure") for name in _MEASURES}
