"""Rows that touch or overlap, joined into one spell."""

import polars as pl


def spells(rows: pl.LazyFrame, start: str, end: str, gap: int, **facts: pl.Expr) -> pl.LazyFrame:
    """One row for each patient's unbroken spell, with `facts` gathered over its rows in order of `start`."""
    reach = pl.col(end).cum_max().shift().over("patient_id")
    return (
        rows.sort("patient_id", start, end)
        .with_columns(spell=(pl.col(start) > reach + gap).fill_null(True).cum_sum())
        .group_by("spell")
        .agg(pl.col("patient_id").first(), **facts)
    )
