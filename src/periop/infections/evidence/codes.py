"""Codes. A discharge code spans its admission, and counts if that meets the period."""

import polars as pl

from periop import terms
from periop.infections.admissions import admissions
from periop.infections.evidence.rows import as_evidence, first_of
from periop.infections.watch import Watch
from periop.records.schema import PRECISION
from periop.timeline import day_number, shown

_TIMES = ("time", "time_precision", "end_time", "end_time_precision")


def is_infection_code() -> pl.Expr:
    return terms.in_code_list("wound_infection") | terms.in_code_list("implant_infection")


def _with_admissions(watch: Watch, codes: pl.DataFrame) -> pl.DataFrame:
    """A wound-infection code with no end, dated on a day of admission or discharge, spans that admission."""
    lone = ((pl.col("group") == "infection") & pl.col("end_time").is_null()).fill_null(False)
    day = pl.col("time").dt.date()
    undated = codes.filter(lone).with_row_index("row")
    spans = (
        undated.join(watch.records.derived(admissions).drop_nulls("discharged"), on="patient_id")
        .filter((day == pl.col("admitted").dt.date()) | (day == pl.col("discharged").dt.date()))
        .sort("admitted")
        .unique("row", keep="first")
        .select(
            "row",
            time="admitted",
            time_precision="admitted_precision",
            end_time="discharged",
            end_time_precision=pl.lit("day", PRECISION),
        )
    )
    return pl.concat([codes.filter(~lone), undated.update(spans, on="row").drop("row")])


def coded(watch: Watch) -> pl.DataFrame:
    """The codes of each period, with `end_day`, and `group`: which of the triggers' lists holds the code."""

    def listed(name: str) -> pl.Expr:
        lists = {system: list(prefixes) for system, prefixes in watch.triggers.codes[name] if prefixes}
        local = (pl.col("code_system") == "other") & pl.col("normal_code").is_in(lists.pop("other", []))
        return terms.has_prefix(**lists) | local if lists else local

    rows = watch.records["codes"]
    names = ["code", "system"]
    resolved = terms.read_codes(rows.select(names).unique(), watch.context.taught).select(
        *names,
        "normal_code",
        "code_system",
        group=first_of(
            (is_infection_code(), "infection"), *((listed(name), name) for name in watch.triggers.codes)
        ),
    )
    read = rows.select("patient_id", *_TIMES, "source", *names).join(resolved, on=names, nulls_equal=True)
    return watch.during(_with_admissions(watch, read), "wound_class", until="end_time").with_columns(
        end_day=day_number(pl.coalesce("end_time", "time"))
    )


def evidence(watch: Watch) -> list[pl.LazyFrame]:
    group, of_the_operation = pl.col("group"), pl.col("day") <= 0
    # An abscess that was there at the operation would have made the wound dirty.
    may_be_the_reason = of_the_operation & ~(
        (pl.col("wound_class") <= 2).fill_null(False) & (pl.col("end_day") > 0)
    )
    kind = first_of(
        (group == "infection", "infection_code"),
        ((group == "related") & may_be_the_reason, "index_related_code"),
        (group == "related", "related_code"),
        ((group == "drainage") & ~of_the_operation, "drainage_code"),
        (group == "complication", "complication_code"),
        (group == "sepsis", "sepsis_code"),
        (group == "elsewhere", "other_infection_code"),
    )
    spanning = pl.col("end_day") > pl.col("day")
    admission = pl.when(spanning).then(pl.format(", for the admission to {}", shown("end_time").str.head(10)))
    earlier = pl.when(pl.col("day") < 0).then(pl.lit(", which began before this operation"))
    detail = pl.concat_str("code", admission, earlier, ignore_nulls=True)
    return [
        as_evidence(watch.view(coded).filter(group.is_not_null()), kind, detail, end_day=pl.col("end_day"))
    ]
