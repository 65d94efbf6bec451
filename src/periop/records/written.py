"""Stored rows as an extract would hold them."""

import polars as pl

from periop.records.shard import Context


def as_written(rows: pl.DataFrame, context: Context, *, typed: bool = False) -> pl.DataFrame:
    """Times as ISO 8601 text, dates as dates. If `typed`, a column of one precision keeps its type."""
    precisions = [
        name for name in rows.columns if rows.schema[name] == pl.Enum and name.endswith("_precision")
    ]
    columns = []
    for precision in precisions:
        name = precision.removesuffix("_precision")
        time, seen = pl.col(name), set(rows[precision].drop_nulls().unique())
        wall = time.dt.replace_time_zone(None)
        if typed and seen <= {"exact"}:
            columns.append(time if context.clock_known else wall)
        elif typed and seen == {"day"}:
            columns.append(time.dt.date())
        else:
            clock = wall.dt.strftime("%Y-%m-%dT%H:%M:%S%.f")
            columns.append(
                # A blank would say that the stay goes on, or that the patient is alive.
                pl.when(pl.col(precision) == "unreadable")
                .then(pl.lit("unreadable"))
                .when(pl.col(precision) == "day")
                .then(clock.str.head(10))
                .when((pl.col(precision) == "hour") | pl.lit(not context.clock_known))
                .then(clock)
                .otherwise(time.dt.strftime("%Y-%m-%dT%H:%M:%S%.f%:z"))
                .alias(name)
            )
    return rows.with_columns(columns).drop(*precisions, "copy", "coded", "received_time", strict=False)
