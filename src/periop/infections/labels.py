"""Imported infection labels under one definition."""

import polars as pl

from periop.infections.definitions import DEPTHS
from periop.infections.evidence.rows import first_of

OUTCOMES = dict(zip(("ssi_superficial", "ssi_deep", "ssi_organ_space"), DEPTHS, strict=True))


def labelled(labels: pl.DataFrame, definition: str, *, with_unnamed: bool) -> pl.DataFrame:
    """One row per operation: `label`, `label_depth`, `label_date`, `label_patos`, and a column per depth.

    A 0 for one depth does not say that there was no infection, so `label` is then null.
    """
    stated = pl.col("definition").str.to_uppercase().str.extract(r"^\s*(\S+)")
    outcome, yes = pl.col("outcome"), pl.col("value") == 1
    by_depth = {name: pl.col(name) for name in OUTCOMES}
    infected = pl.any_horizontal("ssi", *by_depth).fill_null(False)
    clear = ~pl.col("ssi") | pl.all_horizontal(~each for each in by_depth.values())
    level = outcome.replace_strict({name: rank for rank, name in enumerate(OUTCOMES)}, default=-1)
    return (
        labels.lazy()
        .with_columns(outcome.str.to_lowercase(), named=stated.is_not_null())
        .filter(outcome.is_in(["ssi", *OUTCOMES]), (stated == definition).fill_null(with_unnamed))
        .filter(pl.col("named") == pl.col("named").any().over("surgery_id"))
        .sort(level, descending=True)
        .with_columns(
            *(pl.when(outcome == name).then(yes).alias(name) for name in ("ssi", *OUTCOMES)),
            label_date=pl.when(yes).then(pl.col("event_date").dt.date()),
            label_patos=pl.when(yes).then("patos"),
        )
        .group_by("surgery_id")
        .agg(pl.max("ssi", *OUTCOMES, "label_patos"), pl.col("label_date").first(ignore_nulls=True))
        .with_columns(
            label=pl.when(infected).then(True).when(clear).then(False),
            label_depth=first_of(*((by_depth[name], depth) for name, depth in reversed(OUTCOMES.items()))),
        )
        .drop("ssi")
        .collect()
    )
