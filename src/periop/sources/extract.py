"""An extract: which of its files fill which tables, and their checked rows."""

import re
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from periop.errors import InputError
from periop.records import TABLES
from periop.records.checks import Checker
from periop.records.conventions import Conventions
from periop.records.source import Source
from periop.sources.columns import MappedSheet
from periop.sources.files import Entry, entries
from periop.sources.mapping import Mapping, TableMapping, did_you_mean
from periop.sources.queries import run_query
from periop.sources.sheets import Sheet, plain_name, squeezed


def _table_named(name: str) -> str | None:
    """The table that a file or sheet is named after; a period may follow, as in medications_2026_03."""
    stem = re.sub(r"(?:_(?:part_?)?\d+|_q[1-4])+$", "", name)
    return stem if stem in TABLES else None


def table_of(entry: Entry) -> str | None:
    by_sheet = _table_named(plain_name(entry.sheet or ""))
    return by_sheet or (_table_named(entry.stem) if entry.only_sheet else None)


class Extract:
    def __init__(self, path: Path, mapping: Mapping) -> None:
        self.mapping = mapping
        self.entries = entries(path)
        self.used: set[Entry] = set()

    def notices(self) -> list[str]:
        unused = [entry.origin for entry in self.entries if entry not in self.used]
        reason = "neither named after a table nor in the mapping"
        return [f"Not read, being {reason}: {'; '.join(unused)}."] if unused else []

    def _chosen(self, table: str, part: TableMapping) -> list[Entry]:
        if not part.file and not part.sheet:
            top = [entry for entry in self.entries if "/" not in entry.file]
            named = [entry for entry in top if table_of(entry) == table]
            # A workbook named after the table keeps it on its first sheet.
            books = {e.file: e for e in reversed(top) if _table_named(e.stem) == table and not table_of(e)}
            return named + [e for file, e in books.items() if all(other.file != file for other in named)]
        chosen = [
            entry
            for entry in self.entries
            if not part.file or part.file == entry.file or fnmatch(entry.file.lower(), part.file.lower())
            if not part.sheet or squeezed(entry.sheet or "") == squeezed(part.sheet)
        ]
        if not chosen:
            wanted = part.file or part.sheet or ""
            options = [name for entry in self.entries for name in (entry.file, entry.sheet) if name]
            what = " with ".join(f'{k} "{v}"' for k, v in (("file", part.file), ("sheet", part.sheet)) if v)
            hint = did_you_mean(wanted, options)
            raise InputError(f"The extract has no {what}, which the mapping gives for {table}.{hint}")
        return list({entry.file: entry for entry in reversed(chosen)}.values())[::-1]

    def _sheets(self, table: str, part: TableMapping, number: int, scratch: Path) -> Iterator[Sheet]:
        if part.query:
            origin = f"the {table} query" + (f" {number}" if number > 1 else "")
            sheet, used = run_query(part.query, origin, self.entries, scratch)
            self.used.update(used)
            yield sheet
            return
        mapped = [
            h for given in part.columns.values() for h in ([given] if isinstance(given, str) else given)
        ]
        for entry in self._chosen(table, part):
            self.used.add(entry)
            yield entry.open(scratch, [*TABLES[table].names, *mapped])

    def sources(self, zone: str, scratch: Path) -> Iterator[Source]:
        """Each file's rows, table by table in the order of their declaration."""
        whole = self.mapping
        for name, table in TABLES.items():
            for number, given in enumerate(whole.tables.get(name, [TableMapping()]), start=1):
                part = given.model_copy(update={"missing": [*whole.missing, *given.missing]})
                for sheet in self._sheets(name, part, number, scratch):
                    mapped = MappedSheet(table, sheet, part)
                    conventions = Conventions(
                        table,
                        sheet.origin,
                        mapped.batches,
                        mapped.headers,
                        part.date_order or whole.date_order,
                        part.decimal or whole.decimal,
                        sheet.points_are_decimal,
                    )
                    checker = Checker(
                        conventions, zone, part.timezone or whole.timezone, part.units, mapped.ends_share_date
                    )
                    yield Source(checker, mapped.ignored)
