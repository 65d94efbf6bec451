"""Rows from a feed: committed here before they are acknowledged, and compacted into Parquet later."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl
import sqlalchemy as sa

from periop.records import Table, identity
from periop.store import catalogue


@dataclass(frozen=True)
class Entry:
    id: int
    table: str
    sent: list[str]
    rows: list[dict[str, Any]]


def append(
    connection: sa.Connection, table: Table, rows: pl.DataFrame, sent: Collection[str], received: datetime
) -> None:
    """Adds checked rows, within the caller's transaction. An update changes only the columns `sent`."""
    stamped = rows.select(table.schema().names()).with_columns(received_time=pl.lit(received))
    plain = stamped.with_columns(pl.col(pl.Datetime).dt.epoch("us")).to_dicts()
    filled = [{name: value for name, value in row.items() if value is not None} for row in plain]
    connection.execute(catalogue.journal.insert().values(table=table.name, sent=sorted(sent), rows=filled))


def pending(connection: sa.Connection) -> list[Entry]:
    return [Entry(*row) for row in connection.execute(catalogue.journal.select().order_by("id"))]


def frame(table: Table, entries: Sequence[Entry], zone: str) -> pl.DataFrame:
    """The rows of a table's entries, in order, each with its `_entry` and what that `_sent`."""
    schema = table.schema(zone)
    times = [name for name, dtype in schema.items() if dtype == pl.Datetime]
    rows = [
        row | {"_entry": entry.id, "_sent": ",".join(entry.sent)}
        for entry in entries
        if entry.table == table.name
        for row in entry.rows
    ]
    written = {**schema, **dict.fromkeys(times, pl.Int64()), "_entry": pl.Int64(), "_sent": pl.String()}
    return pl.DataFrame(rows, schema=pl.Schema(written)).with_columns(
        pl.col(times).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    )


def rounds(table: Table, rows: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, list[str]]]:
    """Journal rows in the fewest groups that can be merged in turn: a correction follows its original."""
    turn = pl.col("_entry").rank("dense").over("_id")
    ordered = identity.identified(table, rows).with_columns(_turn=turn).sort("_turn", maintain_order=True)
    for part in ordered.partition_by("_turn", "_sent", maintain_order=True):
        yield part.select(pl.exclude("^_.*$")), [*part["_sent"][0].split(","), "received_time"]


def applied(table: Table, stored: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Stored rows as they will be once these journal rows are compacted."""
    for part, sent in rounds(table, rows):
        numbered = stored.drop(identity.ROW).with_columns(
            pl.int_range(pl.len(), dtype=pl.UInt64).alias(identity.ROW)
        )
        changes = identity.changes(table, part, numbered, sent)
        kept = numbered.filter(~pl.col(identity.ROW).is_in(changes.retired.implode()))
        stored = pl.concat([kept, changes.added], how="diagonal")
    return stored
