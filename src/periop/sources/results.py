"""Writing a table in the format that its file name asks for. Users' text stays text in each."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import polars as pl
import polars.selectors as cs

from periop.errors import InputError

TABLE_SUFFIXES = (".csv", ".xlsx", ".parquet", ".json")
_EXCEL_ROWS = 1_048_575
_EXCEL_CELL = 32_767


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A private file to write, which takes the place of `path` only once it is whole."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file's name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}{path.suffix}")
    os.close(os.open(draft, os.O_CREAT | os.O_EXCL, 0o600))
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A private folder to fill, which appears at `path` only once it is whole."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} is not empty. Give a new folder.")
    draft = path.absolute().with_name(f".{uuid4().hex}")
    draft.mkdir(mode=0o700, parents=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    lists = cs.list().cast(pl.List(pl.String)).list.join("; ")
    return frame.with_columns(lists, (cs.enum() | cs.categorical()).cast(pl.String))


def _write_csv(frame: pl.DataFrame, path: Path) -> None:
    def inert(text: pl.Expr) -> pl.Expr:
        # OWASP, CSV injection: a spreadsheet runs a cell that starts with one of these.
        runs = text.str.contains(r"^[=+\-@\t\r]") & text.cast(pl.Float64, strict=False).is_null()
        return pl.when(runs).then(text.str.replace("^", "'")).otherwise(text)

    names = pl.DataFrame({"name": frame.columns}).select(inert(pl.col("name"))).to_series()
    safe = _flat(frame)
    safe = safe.with_columns(inert(pl.col(name)) for name, dtype in safe.schema.items() if dtype == pl.String)
    safe.columns = names.to_list()
    safe.with_columns(cs.datetime(time_zone="*").dt.strftime("%Y-%m-%dT%H:%M:%S%.f%:z")).write_csv(path)


def _write_excel(frame: pl.DataFrame, path: Path) -> None:
    from xlsxwriter import Workbook

    frame = _flat(frame).with_columns(cs.datetime().dt.replace_time_zone(None))
    longest = max((frame[n].str.len_chars().max() or 0 for n in frame.select(cs.string()).columns), default=0)
    if len(frame) > _EXCEL_ROWS or longest > _EXCEL_CELL:  # type: ignore[operator]
        raise InputError("This table has more rows or longer text than Excel holds. Write .csv or .parquet.")
    options = {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}
    with Workbook(path, options) as book:
        frame.write_excel(book, autofit=True, freeze_panes=(1, 0), dtype_formats={pl.Float64: "General"})


def write_table(frame: pl.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise InputError(f"{path.name}: end the name with one of {', '.join(TABLE_SUFFIXES)}.")
    writers = {
        ".csv": _write_csv,
        ".xlsx": _write_excel,
        ".parquet": pl.DataFrame.write_parquet,
        ".json": pl.DataFrame.write_json,
    }
    with replacing(path) as draft:
        writers[suffix](frame, draft)  # type: ignore[operator]
