"""An import, from an extract's files to one published batch."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import polars as pl

from periop.errors import InputError
from periop.records.source import Source
from periop.sources import mapping as mappings
from periop.sources.extract import Extract
from periop.store import Snapshot, Store
from periop.store.batch import NewBatch
from periop.store.compaction import compact
from periop.store.merging import Merger
from periop.store.tally import Tally
from periop.store.undo import undo_last_import
from periop.workspace.shards import Shards


class NoOperationsError(InputError):
    """Neither the extract nor the workspace has a surgeries table."""


@dataclass(frozen=True)
class ImportSummary:
    tallies: list[Tally]
    problems: pl.DataFrame
    notices: list[str]
    dry_run: bool = False

    @property
    def counts(self) -> pl.DataFrame:
        """One row per file: read, kept, set aside, duplicates and corrected."""
        return pl.DataFrame([asdict(tally) for tally in self.tallies]).drop("notices", strict=False)


def _settings(mapping: mappings.Mapping, timezone: str | None, stored: Mapping[str, Any]) -> dict[str, Any]:
    """What this import says about the workspace as a whole."""
    zone = stored.get("timezone")
    if timezone and zone and timezone != zone:
        raise InputError(
            f"This workspace's time zone is {zone}, not {timezone}. If these files are in {timezone}, "
            f'put `timezone = "{timezone}"` in their mapping instead.'
        )
    if stored and mapping.simulated != stored.get("simulated", False):
        raise InputError("Simulated and real patients cannot share a workspace. Give another with -w.")
    settings = {
        "timezone": zone or timezone or mapping.timezone,
        "language": mapping.language,
        "simulated": mapping.simulated,
        "coverage": {name: value for name, value in asdict(mapping.coverage).items() if value is not None},
        "extras_known": {k: v for part in mapping.tables.get("surgeries", []) for k, v in part.known.items()},
    }
    return {name: value for name, value in settings.items() if value is not None}


class Importing(Shards):
    def load(
        self,
        path: str | Path,
        *,
        mapping: str | Path | mappings.Mapping | None = None,
        timezone: str | None = None,
        date_order: Literal["dmy", "mdy"] | None = None,
        decimal: Literal[".", ","] | None = None,
        dry_run: bool = False,
    ) -> ImportSummary:
        """Imports a folder, workbook or file: whole, or not at all."""
        path = Path(path).expanduser()
        if isinstance(mapping, str | Path):
            mapping = mappings.load_mapping(mapping)
        elif mapping is None:
            beside = path / "mapping.toml"
            mapping = mappings.load_mapping(beside) if beside.is_file() else mappings.Mapping()
        given = {"date_order": date_order, "decimal": decimal}
        mapping = mapping.model_copy(update={name: value for name, value in given.items() if value})
        extract = Extract(path, mapping)
        return self._import(extract.sources, mapping, timezone, dry_run, extract.notices)

    def _import(
        self,
        sources: Callable[[str, Path], Iterable[Source]],
        mapping: mappings.Mapping,
        timezone: str | None,
        dry_run: bool,
        notices: Callable[[], list[str]],
    ) -> ImportSummary:
        """`sources` is given the workspace's zone and a scratch folder; `notices` is asked after it ends."""
        mappings.check_zone(timezone)
        if dry_run and not self.store.exists:
            with TemporaryDirectory() as folder:
                trial = type(self)(folder, progress=self.progress)
                trial.store.engine  # noqa: B018
                return trial._import(sources, mapping, timezone, dry_run, notices)
        store: Store = self.store
        with store.changing_files() as scratch:
            compact(store, scratch)
            before = Snapshot.read(store, self._taught())
            batch = NewBatch(store, before, "import", _settings(mapping, timezone, before.settings))
            merger, tallies = Merger(batch, scratch), []
            for source in sources(batch.view().zone, scratch):
                tallies.append(merger.add(source, partial(self._reading, source.origin)))
                self._reading(source.origin, tallies[-1].read, tallies[-1].read)
                _note_clock(batch, source)
            summary = ImportSummary(tallies, merger.finish(), notices(), dry_run)
            _require_operations(batch.view(), summary)
            summary = replace(summary, notices=summary.notices + _zone_notice(batch.view()))
            if not dry_run:
                stored = {"tallies": [asdict(tally) for tally in tallies], "notices": summary.notices}
                with store.writing() as connection:
                    batch.publish(connection, stored)
        return summary

    def _reading(self, origin: str, done: int, total: int | None = None) -> None:
        self.progress(f"Reading {origin}", done, total)

    def undo(self) -> list[Tally]:
        """Takes back the latest import, and returns what it had added."""
        with self.snapshot():
            pass
        return [Tally(**tally) for tally in undo_last_import(self.store).summary["tallies"]]

    def problems(self) -> pl.DataFrame:
        """What was wrong with the rows of the latest import."""
        with self.snapshot() as snapshot:
            return snapshot.problems()


def _note_clock(batch: NewBatch, source: Source) -> None:
    """Without a zone, times with and without an offset cannot be put on one clock."""
    settings = batch.view().settings
    if "timezone" in settings:
        return
    clocks = {"offset"} if source.checker.source_zone and source.checker.clocks else source.checker.clocks
    clocks = clocks | ({settings["clock"]} if "clock" in settings else set())
    if len(clocks) > 1:
        raise InputError(
            f"{source.origin}: some times have an offset from UTC and others do not, so their order is "
            "unknown. Give the hospital's zone, such as --timezone America/New_York."
        )
    if clocks:
        batch.settings["clock"] = clocks.pop()


def _require_operations(view: Snapshot, summary: ImportSummary) -> None:
    if not summary.tallies or not ("surgeries" in view.counts or "surgeries" in summary.counts["table"]):
        raise NoOperationsError(
            "The extract has no file or sheet named after a table, such as surgeries.csv."
            if not summary.tallies
            else "The extract has no surgeries file or sheet, and the workspace has no operations yet."
        )
    if "surgeries" not in view.counts:
        faults = summary.problems.filter(table="surgeries", action="set aside").head(3).rows(named=True)
        lines = [f"\n{f['file']}, row {f['row']}, {f['column'] or 'the row'}: {f['reason']}." for f in faults]
        raise InputError("The surgeries table has no usable row." + "".join(lines))


def _zone_notice(view: Snapshot) -> list[str]:
    if "timezone" in view.settings or "clock" not in view.settings:
        return []
    effect = (
        'a result that a clock change could alter reads "cannot assess"'
        if view.settings["clock"] == "wall"
        else "dates and days after surgery are counted in UTC"
    )
    return [f"No time zone is set, so {effect}. Give --timezone at any import to set it."]
