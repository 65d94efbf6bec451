"""Many messages' statements through the same checks as a file's rows, one table at a time."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from periop.errors import InputError
from periop.records import TABLES
from periop.records.checks import Checker
from periop.records.conventions import Conventions
from periop.records.problems import LINE, SET_ASIDE
from periop.records.schema import UNREAD, Column, precision_of
from periop.records.updates import ORDER, SENT, WITHDRAWN, sent_mark
from periop.sources.hl7.statements import Statement
from periop.sources.mapping import Mapping

_UTC, _PLAIN = re.compile(r"20[-\d]{8}T[\d:.]+Z"), re.compile(r"-?[0-9]{1,12}(?:\.[0-9]{1,2})?")

Received = tuple[datetime, Sequence[Statement]]
"""One message: when it came, and what it said."""


@dataclass(frozen=True)
class Fault:
    message: int
    """Its place among those checked."""
    where: str
    table: str
    column: str | None
    value: str | None
    reason: str
    action: str

    @property
    def grave(self) -> bool:
        """A row was lost, or the time at which it ended."""
        return self.action == SET_ASIDE or (self.column == TABLES[self.table].end and self.action != "kept")

    def __str__(self) -> str:
        value = f' "{self.value[:40]}"' if self.value else ""
        return f"{self.where}: {self.column or 'the row'}{value} {self.reason}."


@dataclass
class Updates:
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    read: Counter[str] = field(default_factory=Counter)


def _mark(statement: Statement) -> str:
    times = [precision_of(name) for name in TABLES[statement.table].times if name in statement.row]
    return WITHDRAWN if statement.withdrawn else sent_mark([*statement.row, *times])


def _column(column: Column, cells: list[str | None]) -> pl.Series:
    """Typed where every cell is plain, as in a Parquet file. The checks read that several times faster."""
    if column.kind == "time" and all(cell and _UTC.fullmatch(cell) for cell in cells):
        return pl.Series(
            column.name, [datetime.fromisoformat(str(cell)) for cell in cells], pl.Datetime("us", "UTC")
        )
    if column.kind == "number" and all(cell and _PLAIN.fullmatch(cell) for cell in cells):
        return pl.Series(column.name, [float(str(cell)) for cell in cells], pl.Float64)
    return pl.Series(column.name, cells, pl.String)


def _check(
    name: str, said: list[tuple[int, datetime, Statement]], mapping: Mapping, zone: str, into: Updates
) -> None:
    table = TABLES[name]
    sent = {column for _, _, each in said for column in each.row} | {
        c.name for c in table.columns if c.required
    }
    written = {column: [each.row.get(column) for _, _, each in said] for column in sent}
    columns = [
        _column(table[name], cells) for name, cells in written.items() if table[name].required or any(cells)
    ]
    batch = pl.DataFrame([*columns, pl.Series(LINE, range(len(said)), pl.UInt32)])
    conventions = Conventions(table, "the message", lambda: [batch], {}, "dmy", mapping.decimal or ".")
    try:
        checked = Checker(conventions, zone, mapping.timezone).check(batch)
    except InputError as error:  # it would refuse a whole file. Here it must cost one row only
        if len(said) == 1:
            reason = str(error).splitlines()[0].partition(": ")[2].rstrip(".")
            into.faults.append(
                Fault(said[0][0] // 2, said[0][2].where, name, None, None, f"has {reason}", SET_ASIDE)
            )
            return
        _check(name, said[: len(said) // 2], mapping, zone, into)
        _check(name, said[len(said) // 2 :], mapping, zone, into)
        return
    for line, *fault in checked.problems.select("row", "column", "value", "reason", "action").iter_rows():
        into.faults.append(Fault(said[line][0] // 2, said[line][2].where, name, *fault))

    def stamped(rows: pl.DataFrame, theirs: list[tuple[int, datetime, Statement]]) -> pl.DataFrame:
        received = pl.Series("received_time", [time for _, time, _ in theirs], pl.Datetime("us", "UTC"))
        marks = pl.Series(SENT, [_mark(each) for _, _, each in theirs], pl.String)
        order = pl.Series(ORDER, [number for number, _, _ in theirs], pl.Int64)
        stored = [column for column in rows if column.name not in (LINE, received.name)]
        return pl.DataFrame([*stored, received.dt.convert_time_zone(zone), marks, order])

    found = {name: stamped(checked.rows, [said[line] for line in checked.rows[LINE].to_list()])}
    if len(checked.unread):
        lost = sorted(set(range(len(said))) - set(checked.rows[LINE]))
        found[UNREAD.name] = stamped(checked.unread, [said[line] for line in lost][: len(checked.unread)])
    for kept_in, rows in found.items():
        if len(rows):
            into.tables[kept_in] = pl.concat([into.tables[kept_in], rows]) if kept_in in into.tables else rows


def checked(messages: Sequence[Received], mapping: Mapping, zone: str) -> Updates:
    updates = Updates()
    by_table: dict[str, list[tuple[int, datetime, Statement]]] = {}
    for number, (received, statements) in enumerate(messages):
        # A withdrawal comes first, so that the same message can say what takes the row's place.
        for statement in statements:
            by_table.setdefault(statement.table, []).append(
                (2 * number + (not statement.withdrawn), received, statement)
            )
    for name in (name for name in TABLES if name in by_table):
        updates.read[name] += len(by_table[name])
        _check(name, by_table[name], mapping, zone, updates)
    return updates
