"""What a reader hands to the store: one file's worth of one table."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import polars as pl

from periop.records import times
from periop.records.checks import Checked, Checker
from periop.records.schema import PRECISION, precision_of

_ENOUGH_MIDNIGHTS = 3


@dataclass
class Source:
    checker: Checker
    ignored_columns: Sequence[str] = ()
    _midnights: dict[str, set[object]] = field(init=False)

    def __post_init__(self) -> None:
        self._midnights = {name: set() for name in self.checker.table.times}
        self._same_day_end = False

    @property
    def origin(self) -> str:
        return self.checker.conventions.origin

    def batches(self) -> Iterator[Checked]:
        """Each batch is checked on a second thread while the caller stores the one before."""
        checks = map(self.checker.check, self.checker.conventions.batches())
        with ThreadPoolExecutor(1) as ahead:
            coming = ahead.submit(next, checks, None)
            while checked := coming.result():
                self._watch_for_midnights(checked.rows)
                coming = ahead.submit(next, checks, None)
                yield checked

    def _clock(self, name: str) -> pl.Expr:
        """The column as its file wrote it."""
        checker = self.checker
        zone = "UTC" if checker.clocks == {"offset"} else checker.source_zone or checker.zone
        return pl.col(name).dt.convert_time_zone(zone).dt.replace_time_zone(None)

    def _watch_for_midnights(self, rows: pl.DataFrame) -> None:
        table = self.checker.table
        for name in list(self._midnights):
            timed = rows.select(self._clock(name).filter(times.is_exact(name))).to_series()
            if (timed == timed.dt.truncate("1d")).all():
                self._midnights[name].update(timed.unique().head(_ENOUGH_MIDNIGHTS))
            else:
                del self._midnights[name]
        if table.name == "surgeries":
            spans = rows.select(pl.col("closure_time") > pl.col("incision_time")).to_series()
            self._same_day_end |= not spans.all(ignore_nulls=False)

    @property
    def dates(self) -> list[str]:
        """Columns that read midnight on every row: dates that an export padded. Known once all is read."""
        if self.checker.table.name == "surgeries" and not self._same_day_end:
            return []  # whole-day spans are periods that someone made, not real operations' dates
        return [name for name, seen in self._midnights.items() if len(seen) >= _ENOUGH_MIDNIGHTS]

    def finished(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows, with what only the whole file could tell."""
        for name in self.dates:
            day = pl.when(times.is_exact(name)).then(self._clock(name))
            parsed = rows.select(local=day, dated=pl.lit(True), utc=pl.lit(False))
            instant, _ = times.place(parsed, self.checker.zone)
            precision = pl.when(times.is_exact(name)).then(pl.lit("day", PRECISION))
            rows = rows.with_columns(
                instant.fill_null(rows[name]).alias(name),
                precision.otherwise(precision_of(name)).alias(precision_of(name)),
            )
        return rows
