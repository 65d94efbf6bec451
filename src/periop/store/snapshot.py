"""One consistent view of a workspace's rows, shard by shard."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from periop.errors import InputError
from periop.records import TABLES, Context, Coverage, Records, problems, times
from periop.records.identity import ROW
from periop.records.schema import UNREAD, precision_of
from periop.store import catalogue, journal
from periop.store.database import Store
from periop.store.numbering import PatientNumbers
from periop.store.spans import span

WHOLE = -1
"""The shard number of tables that are not split: labels, problems and patient numbers."""
STORED = TABLES | {UNREAD.name: UNREAD}
NUMBERS = pl.Schema({"patient_id": pl.String, "number": pl.UInt32})


@dataclass(frozen=True)
class File:
    path: str
    batch: int
    table: str
    shard: int
    kind: str
    rows: int
    first: int | None
    last: int | None
    sha256: str


@dataclass(frozen=True)
class Batch:
    id: int
    created: str
    kind: str
    settings: dict[str, Any]
    summary: dict[str, Any]


def merged_settings(settings: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Later batches' settings over earlier ones', so that undoing an import undoes its settings."""
    merged: dict[str, Any] = {}
    for given in settings:
        for name, value in given.items():
            merged[name] = merged.get(name, {}) | value if isinstance(value, dict) else value
    return merged


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    batches: Sequence[Batch]
    files: Sequence[File]
    settings: Mapping[str, Any]
    pending: Sequence[journal.Entry]
    taught: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Store, taught: Mapping[str, Mapping[str, str]] | None = None) -> "Snapshot":
        """The workspace now. The caller holds a lease, or the import lock, while using it."""
        batches, files = catalogue.batches, catalogue.files
        with store.reading() as connection:
            listed = sa.select(*(c for c in batches.c if c.name != "undone")).where(~batches.c.undone)
            live = [Batch(*row) for row in connection.execute(listed.order_by(batches.c.id))]
            held = [File(*row) for row in connection.execute(files.select().order_by("batch", "path"))]
            pending = journal.pending(connection)
        return cls(store.folder, live, held, merged_settings(b.settings for b in live), pending, taught or {})

    @classmethod
    @contextmanager
    def held(
        cls, store: Store, taught: Mapping[str, Mapping[str, str]] | None = None
    ) -> Iterator["Snapshot"]:
        with store.lease():
            yield cls.read(store, taught)

    @property
    def zone(self) -> str:
        return self.settings.get("timezone", "UTC")

    @property
    def version(self) -> str:
        """Changes whenever the rows do."""
        return f"{len(self.batches)}." + "+".join(
            [str(b.id) for b in self.batches[-1:]] + [str(e.id) for e in self.pending[-1:]]
        )

    @cached_property
    def _by_place(self) -> dict[tuple[str, int, str], list[File]]:
        places: dict[tuple[str, int, str], list[File]] = {}
        for file in self.files:
            places.setdefault((file.table, file.shard, file.kind), []).append(file)
        return places

    def shards_of(self, table: str) -> list[int]:
        stored = {shard for name, shard, kind in self._by_place if name == table and kind == "rows"}
        return sorted(stored | self._received.get(table, {}).keys())

    @property
    def shards(self) -> list[int]:
        """The shards that hold operations."""
        return self.shards_of("surgeries")

    @property
    def every_shard(self) -> list[int]:
        return sorted({shard for table in TABLES for shard in self.shards_of(table)} - {WHOLE})

    @cached_property
    def counts(self) -> dict[str, int]:
        """Live rows in each table that has any."""
        counts: Counter[str] = Counter()
        for file in self.files:
            counts[file.table] += file.rows if file.kind == "rows" else -file.rows
        for entry in self.pending:
            counts[entry.table] += len(entry.rows)
        return {name: counts[name] for name in TABLES if counts[name] > 0}

    @cached_property
    def context(self) -> Context:
        def moment(times: list[int], pick: Any) -> datetime | None:
            return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=pick(times)) if times else None

        spans = {}
        for name in self.counts:
            held = [(file.first, file.last) for file in self.files if file.table == name]
            held += [span(name, rows) for rows in self._received.get(name, {}).values()]
            firsts, lasts = ([end for end in ends if end is not None] for ends in zip(*held, strict=True))
            spans[name] = (moment(firsts, min), moment(lasts, max))
        settings = self.settings
        return Context(
            as_of=max((last for _, last in spans.values() if last), default=times.now()),
            spans=spans,
            counts=self.counts,
            zone=self.zone,
            clock_known="timezone" in settings or settings.get("clock") != "wall",
            coverage=Coverage(**settings.get("coverage", {})),
            language=settings.get("language", "en"),
            simulated=settings.get("simulated", False),
            extras_known=settings.get("extras_known", {}),
            taught=self.taught,
        )

    def parquet(self, file: File) -> pl.DataFrame:
        path = self.folder / file.path
        content = path.read_bytes() if path.is_file() else b""
        # Parquet reads a changed byte as a changed value, so every read is checked.
        if hashlib.sha256(content).hexdigest() != file.sha256:
            raise InputError(f"{path} is missing or damaged. Restore the workspace from a backup.")
        return pl.read_parquet(content)

    def _whole(self, table: str, schema: pl.Schema) -> pl.DataFrame:
        return pl.concat(
            [schema.to_frame(), *map(self.parquet, self._by_place.get((table, WHOLE, "rows"), []))]
        )

    @cached_property
    def numbers(self) -> PatientNumbers:
        """Each patient's internal number, which settles their shard."""
        return PatientNumbers(self._whole("numbers", NUMBERS))

    @cached_property
    def _received(self) -> dict[str, dict[int, pl.DataFrame]]:
        """The journal's rows by table and shard. A patient known only to the journal is numbered for now."""
        tables = [table for table in TABLES.values() if any(e.table == table.name for e in self.pending)]
        frames = {table.name: journal.frame(table, self.pending, self.zone) for table in tables}
        return {
            n: {WHOLE: rows} if n == "labels" else self.numbers.by_shard(rows) for n, rows in frames.items()
        }

    def problems(self, batch: int | None = None) -> pl.DataFrame:
        """What was wrong with the rows of one import, by default the latest."""
        imports = [each.id for each in self.batches if each.kind == "import"]
        wanted = batch or max(imports, default=0)
        held = self._by_place.get(("problems", WHOLE, "rows"), [])
        return problems.joined([self.parquet(file) for file in held if file.batch == wanted])

    @cached_property
    def _zoneless(self) -> dict[int, str | None]:
        """The batches imported before the workspace had a zone, and the kind of clock that each had."""
        if "timezone" not in self.settings:
            return {}
        return {b.id: b.settings.get("clock") for b in self.batches if "timezone" not in b.settings}

    def _in_zone(self, table: str, file: File) -> pl.DataFrame:
        rows = self.parquet(file)
        for name in STORED[table].times if file.batch in self._zoneless else ():
            precision = pl.col(precision_of(name))
            parsed = rows.select(
                local=pl.col(name).dt.replace_time_zone(None),
                dated=precision == "day",
                utc=(precision != "day") & pl.lit(self._zoneless[file.batch] == "offset"),
            )
            instant, placed = times.place(parsed, self.zone)
            rows = rows.with_columns(
                instant.alias(name), pl.coalesce(placed, precision).alias(precision_of(name))
            )
        return rows.with_columns(pl.col(pl.Datetime).dt.convert_time_zone(self.zone))

    def stored(self, table: str, shard: int) -> pl.DataFrame:
        """A table's live rows in one shard, with their row numbers."""
        empty = pl.Schema({**STORED[table].schema(self.zone), ROW: pl.UInt64()}).to_frame()
        parts = [self._in_zone(table, file) for file in self._by_place.get((table, shard, "rows"), [])]
        rows = pl.concat([empty, *parts], how="diagonal")
        if retired := self._by_place.get((table, shard, "retired")):
            rows = rows.join(pl.concat(map(self.parquet, retired)), on=ROW, how="anti", maintain_order="left")
        return rows

    def _current(self, table: str, shard: int) -> pl.DataFrame:
        rows = self.stored(table, shard)
        if (received := self._received.get(table, {}).get(shard)) is not None:
            rows = journal.applied(TABLES[table], rows, received)
        return rows.drop(ROW)

    @cached_property
    def _labels(self) -> pl.DataFrame:
        return self._current("labels", WHOLE)

    @cached_property
    def _updated_surgeries(self) -> pl.DataFrame:
        """The operations that the journal names, from any shard: their patient may have changed."""
        received = pl.concat(self._received["surgeries"].values()).sort("_entry", maintain_order=True)
        held = (self.stored("surgeries", n).join(received, on="surgery_id", how="semi") for n in self.shards)
        return journal.applied(TABLES["surgeries"], pl.concat(held, how="diagonal"), received).drop(ROW)

    def table(self, table: str, shard: int) -> pl.DataFrame:
        """A table's rows in one shard, the journal's included."""
        if table == "labels":
            return self._labels.join(self.table("surgeries", shard), on="surgery_id", how="semi")
        if table == "surgeries" and table in self._received:
            updated = self._updated_surgeries
            others = self.stored(table, shard).drop(ROW).join(updated, on="surgery_id", how="anti")
            return pl.concat(
                [others, self.numbers.by_shard(updated).get(shard, updated.clear())], how="diagonal"
            )
        return self._current(table, shard)

    def records(self, shard: int) -> Records:
        return Records(partial(self.table, shard=shard), self.context)

    def patient(self, patient_id: str) -> Records:
        """One patient's records."""
        self._received  # noqa: B018  (it numbers the journal's patients)
        number = self.numbers.shard_of(patient_id)
        return self.records(WHOLE if number is None else number).of_patients(pl.Series([patient_id]))

    def received_in(self, shard: int) -> list[pl.DataFrame]:
        """The journal's rows that bear on a shard."""
        held = [rows for parts in self._received.values() for n, rows in parts.items() if n in (shard, WHOLE)]
        if "surgeries" in self._received:  # an operation may have left this shard for another
            held.append(
                self.stored("surgeries", shard).join(self._updated_surgeries, on="surgery_id", how="semi")
            )
        return held
