"""A mapping's queries, run on a SQL database and streamed."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from periop.errors import InputError
from periop.records import TABLES
from periop.records.problems import LINE
from periop.sources.reading import Part, Reader, Surroundings
from periop.sources.sheets import Sheet, first_line
from periop.sources.spool import Spool
from periop.store.engines import with_password

PASSWORD = "PERIOP_SOURCE_PASSWORD"
_MARKS: dict[str, Any] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "int": int,
    "str": str,
}
_MARKS |= {"float": float, "Decimal": Decimal}


@contextmanager
def connected(location: str) -> Iterator[sa.Connection]:
    """A connection that never commits. No message holds the password."""
    url = with_password(location, PASSWORD)
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        raise InputError(f"{url.database} does not exist.")
    password = url.password
    try:
        engine = sa.create_engine(url, hide_parameters=True, poolclass=sa.NullPool)
        with engine.connect() as connection:
            yield connection.execution_options(yield_per=20_000)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        raise InputError(f"The driver for {url.drivername} is not installed: {first_line(error)}") from None
    except sa.exc.SQLAlchemyError as error:
        said = first_line(getattr(error, "orig", None) or error)
        raise InputError(
            f"The database said: {said.replace(password, '***') if password else said}"
        ) from None


def _text(value: object) -> str | None:
    if isinstance(value, Decimal):
        return format(value, "f")
    return None if value is None else str(value)


def fetched(
    result: sa.Result[Any], origin: str, scratch: Path, changed: str | None = None
) -> tuple[Sheet, Any]:
    """The rows as a sheet, and the highest value of their `changed` column."""
    names = list(result.keys())
    if len(set(names)) < len(names):
        raise InputError(f"{origin} gives two columns the same name. Rename one with AS.")
    marked = [name for name in names if name.lower() == (changed or "").lower()]
    spool, highest = Spool(scratch, names), None
    for line, row in enumerate(result, start=1):
        spool.add({**dict(zip(names, map(_text, row), strict=True)), LINE: line})
        mark = row[names.index(marked[0])] if marked else None
        if mark is not None and (highest is None or mark > highest):
            highest = mark
    sheet = spool.sheet(origin)
    sheet.headers = [name for name in sheet.headers if name not in marked]
    return sheet, highest


class Warehouse(Reader):
    def parts(self, around: Surroundings) -> Iterator[Part]:
        if not self.mapping.tables:
            raise InputError("A database needs a mapping with a `query` for each table, or --format omop.")
        marks = around.settings.get("fetched", {})
        with connected(self.location) as connection:
            for name in TABLES:
                for number, part in enumerate(self.mapping.tables.get(name, []), start=1):
                    origin = f"the {name} query" + (f" {number}" if number > 1 else "")
                    if not part.query:
                        raise InputError(f"The mapping's [{name}] needs a `query` to read a database.")
                    query: Any = sa.text(part.query.strip().rstrip(";").replace(":", r"\:"))
                    # An edited query starts afresh, since it may bring rows that the old one did not.
                    key = hashlib.sha256(f"{self.location}\n{part.model_dump_json()}".encode()).hexdigest()
                    if part.changed and key in marks:
                        kind, since = marks[key]
                        rows = query.columns(sa.column(part.changed)).subquery("fetched")
                        # Rows at the mark itself come again: more may have been committed in that instant.
                        recent = (rows.c[part.changed] >= _MARKS[kind](since)) | rows.c[part.changed].is_(
                            None
                        )
                        query = sa.select(sa.text("*")).select_from(rows).where(recent)
                    sheet, highest = fetched(connection.execute(query), origin, around.scratch, part.changed)
                    if type(highest).__name__ in _MARKS:
                        self.settings.setdefault("fetched", {})[key] = [type(highest).__name__, str(highest)]
                    yield Part(name, sheet, part)


READER = Warehouse
