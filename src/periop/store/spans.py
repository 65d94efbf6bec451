"""The stretch of time that a set of rows covers."""

import polars as pl

from periop.records import TABLES, times


def span(table: str, rows: pl.DataFrame) -> tuple[int | None, int | None]:
    """First and last event, in microseconds. A few future dates are bookings or slips, and do not count."""
    declared = TABLES.get(table)
    if declared is None or declared.time is None or rows.is_empty():
        return None, None
    starts = moments = rows[declared.time].dt.epoch("us")
    # A prescription's end is a plan, which may lie beyond the records.
    if declared.end and table != "medications":
        moments = pl.concat([starts, rows[declared.end].dt.epoch("us")])
    now = int(times.now().timestamp() * 1e6)
    if (starts <= now).mean() >= 0.5:  # type: ignore[operator]
        moments = moments.filter(moments <= now)
    return starts.min(), moments.max()  # type: ignore[return-value]
