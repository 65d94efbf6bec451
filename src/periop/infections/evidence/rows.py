"""The shape that every source gives its evidence."""

import polars as pl


def first_of(*choices: tuple[pl.Expr, str | None]) -> pl.Expr:
    """The word beside the first condition that holds."""
    chosen = pl.lit(None, pl.String)
    for condition, word in reversed(choices):
        chosen = pl.when(condition).then(pl.lit(word and str(word), pl.String)).otherwise(chosen)
    return chosen


def as_evidence(
    rows: pl.DataFrame | pl.LazyFrame, kind: pl.Expr | str, detail: pl.Expr, **extra: pl.Expr
) -> pl.LazyFrame:
    """Rows with `surgery_id`, `time`, `time_precision` and `day`, less those of no kind."""
    return (
        rows.lazy()
        .with_columns(_kind=pl.lit(kind) if isinstance(kind, str) else kind)
        .filter(pl.col("_kind").is_not_null())
        .select("surgery_id", "time", "time_precision", "day", kind="_kind", detail=detail, **extra)
    )
