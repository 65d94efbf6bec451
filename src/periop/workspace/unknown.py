"""The strings in the records that periop does not understand."""

from collections.abc import Iterable

import polars as pl

from periop import terms
from periop.records import Records
from periop.terms.measures import NO_UNIT


def _counted(rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    return rows.group_by(columns).len("count")


def _measurements(records: Records) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Unknown names, and rows whose unit is unknown, or blank and not settled by the value."""
    rows, taught = records["measurements"], records.context.taught
    pairs = terms.read_measurements(_counted(rows, "name", "unit").with_columns(value=pl.lit(1e18)), taught)
    # No unit makes that value possible, so it is left unconverted wherever the value would have to settle it.
    doubtful = pairs.filter(pl.col("canonical_value").is_null()).select("name", "unit")
    rows = rows.select("name", "unit", "value").filter(pl.col("name").is_in(doubtful["name"].implode()))
    return pairs, terms.read_measurements(_counted(rows, "name", "unit", "value"), taught)


def unknown_terms(records: Records, *, measurement_names: bool = False) -> pl.DataFrame:
    """`kind`, `text` and `count` for one shard. Unknown measurement names are listed only if asked."""
    taught = records.context.taught
    given = terms.read_antibacterials(_counted(records["medications"], "drug", "route", "unit"), taught)
    once = given.filter(drug_state="antibacterial").unique(["drug", "route", "unit"])
    allergies = terms.read_allergies(_counted(records["allergies"], "substance"), taught)
    cultures = terms.read_cultures(_counted(records["cultures"], "organism", "specimen", "site"), taught)
    operations = terms.read_procedures(
        _counted(records["surgeries"], "category", "procedure_code", "procedure"), taught
    )
    therapies = terms.read_therapies(_counted(records["therapies"], "kind"), taught)
    codes = terms.read_codes(_counted(records["codes"], "code", "system"), taught)
    names, values = _measurements(records)
    unit = pl.format("{} [{}]", "name", pl.col("unit").fill_null(NO_UNIT))
    found = [
        ("drug", given.filter(drug_state="unresolved"), pl.col("drug")),
        ("route", once.filter(route_class="unresolved"), pl.col("route")),
        ("unit", once.filter(~pl.col("dose_unit_known")), pl.col("unit")),
        ("allergy", allergies.filter(allergy_state="unresolved"), pl.col("substance")),
        ("organism", cultures.filter(result="unresolved"), pl.col("organism")),
        ("specimen", cultures.filter(pl.col("specimen_kind").is_null()), pl.coalesce("specimen", "site")),
        ("unit", values.filter(pl.col("canonical_value").is_null()), unit),
        (
            "procedure",
            operations.filter(~pl.col("procedure_known")),
            pl.coalesce("procedure", "procedure_code", "category"),
        ),
        ("therapy", therapies.filter(pl.col("therapy").is_null()), pl.col("kind")),
        ("code", codes.filter(code_system="ambiguous"), pl.col("code")),
        ("measurement", names.filter(~pl.col("known") & measurement_names), pl.col("name")),
    ]
    return commonest_first(
        rows.select(kind=pl.lit(kind), text=text, count="count") for kind, rows, text in found
    )


def commonest_first(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Adds up the shards' lists."""
    totals = (
        pl.concat(parts).drop_nulls("text").group_by("kind", "text").agg(pl.col("count").cast(pl.Int64).sum())
    )
    return totals.sort("count", "kind", "text", descending=[True, False, False])
