"""Line lists with the fields that registries ask for, and the records that lack one."""

import polars as pl
from polars import col

from periop.infections.evidence.rows import first_of
from periop.infections.rates.denominator import FIELDS, NO_CATEGORY
from periop.infections.rates.risk import FIELD_MISSING

_WHO = ("surgery_id", "patient_id", "hospital", "category", "operation_date")
_OF_A_PROCEDURE = (
    "category", "minutes", "age", "sex", "weight_kg", "height_cm", "asa", "wound_class", "emergency",
    "outpatient", "diabetes", "scope", "trauma", "general_anaesthesia", "closure_technique",
)  # fmt: skip
_OF_AN_EVENT = ("depth", "event_date", "patos")
_WORDS = {"minutes": "duration"}


def procedures(ledger: pl.DataFrame) -> pl.DataFrame:
    """Every row, so that each count can be traced; `excluded` is empty for those in the denominator."""
    return ledger.select(
        *_WHO,
        *("excluded", "incision", "procedure", "procedure_code", "specialty", "surgeon", "minutes"),
        *FIELDS,
        *("second_side", "bmi", "nnis", "discharge_date", "period_end", "infection", "open"),
        *("predicted", "outside_ratio"),
        counted_under=pl.when(col("record") != col("surgery_id")).then("record"),
    ).with_columns(infection=pl.when(col("open").is_null()).then("infection"))


def events(ledger: pl.DataFrame, first_day: int) -> pl.DataFrame:
    """Confirmed infections. `day` is numbered as the definition numbers it."""
    return ledger.filter("infection").select(
        *_WHO,
        *("procedure_code", "surgeon", "age", "sex", "outpatient", "event_date"),
        ((col("event_date") - col("operation_date")).dt.total_days() + first_day).alias("day"),
        *("depth", "criterion", "patos", "organisms", "found_by", "reviewer", "source", "excluded"),
        in_ratio=col("observed").fill_null(False),
    )


def incomplete(ledger: pl.DataFrame) -> pl.DataFrame:
    """Records that a registry would send back, with what each lacks and what that costs here."""
    lacking = [first_of((col(name).is_null(), _WORDS.get(name, name))) for name in _OF_A_PROCEDURE]
    lacking += [first_of((col("infection") & col(name).is_null(), name)) for name in _OF_AN_EVENT]
    return (
        ledger.filter(~col("second_side"), col("excluded").is_null() | (col("excluded") == NO_CATEGORY))
        .select(
            *_WHO,
            "procedure",
            missing=pl.concat_list(lacking).list.drop_nulls(),
            effect=first_of(
                (col("excluded").is_not_null(), "not in the denominator"),
                (col("outside_ratio") == FIELD_MISSING, "not in the ratio"),
                (col("doubtful"), "infection not in the ratio"),
                (col("nnis").is_null(), "no NNIS index"),
            ),
        )
        .filter(col("missing").list.len() > 0)
    )
