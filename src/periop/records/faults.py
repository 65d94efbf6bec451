"""The problems of one batch, and which of its rows they set aside."""

from dataclasses import dataclass, field

import polars as pl

from periop.records import problems
from periop.records.conventions import Conventions
from periop.records.problems import LEFT_EMPTY, SET_ASIDE
from periop.records.schema import Column

_NOTHING = ["none", "na", "alive"]
_UNKNOWNS = ["unknown", "unk", "not recorded", "not known", "missing"]


@dataclass
class Faults:
    conventions: Conventions
    given: pl.DataFrame
    found: list[pl.DataFrame] = field(default_factory=list)
    rejected: pl.Series | None = None

    def add(self, where: pl.Series, column: str | None, reason: str | pl.Expr, action: str) -> None:
        if not where.any():
            return
        where = where.fill_null(False)
        # A row that is set aside is listed once, for its first fault.
        fresh = where if self.rejected is None else where & ~self.rejected
        fields: dict[str, str | pl.Expr] = {
            "file": self.conventions.origin,
            "table": self.conventions.table.name,
        }
        if column:
            fields["column"] = self.conventions.headers.get(column, column)
            fields["value"] = pl.col(column).cast(pl.String).str.head(200)
        self.found.append(problems.listed(self.given.filter(fresh), reason=reason, action=action, **fields))
        if action == SET_ASIDE:
            self.rejected = where if self.rejected is None else where | self.rejected

    def unreadable(self, column: Column, where: pl.Series, expected: str) -> pl.Series:
        """Lists values that could not be read, and returns those that do not merely say "unknown"."""
        needed = column.required or column.strict
        if where.any() and not needed:
            # A blank end or death means "not yet", which an unknown one does not.
            blanks = _NOTHING if column.known == column.name else _NOTHING + _UNKNOWNS
            where = where & ~self.given[column.name].cast(pl.String).str.to_lowercase().is_in(blanks)
        self.add(where, column.name, f"is not {expected}", SET_ASIDE if needed else LEFT_EMPTY)
        return where.fill_null(False)
