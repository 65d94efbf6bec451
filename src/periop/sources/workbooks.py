"""Excel workbooks. Each sheet is written out as the text that it shows, then read like any CSV file."""

import csv
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4
from xml.etree.ElementTree import ParseError

from periop.errors import InputError
from periop.sources.archives import check_size
from periop.sources.delimited import open_delimited
from periop.sources.sheets import Sheet


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(archive, path.name)
        with warnings.catch_warnings(action="ignore", category=UserWarning), path.open("rb") as file:
            yield load_workbook(file, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ParseError, EOFError) as error:
        raise InputError(
            f"{path.name} is not a readable .xlsx workbook: it may be damaged, protected by a password, or "
            "in the old .xls format. Save it again as .xlsx or CSV."
        ) from error


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, datetime):
        # Only the cell's format tells a date from midnight.
        if value.time() == time() and not re.search("[hH]", cell.number_format):
            return value.date().isoformat()
        return (value + timedelta(milliseconds=500)).isoformat(" ", "seconds")
    if isinstance(value, int | float) and not isinstance(value, bool):
        if abs(value) >= 1e15:
            return f"{value:.5E}"  # Excel keeps 15 digits, so a longer ID is already damaged
        if padded := re.fullmatch(r"(0{2,})(?:\.(0+))?", cell.number_format):
            return f"{value:0{len(padded[0])}.{len(padded[2] or '')}f}"
        return f"{value:.15g}"
    return str(value)


def sheet_names(path: Path) -> list[str]:
    with _workbook(path) as book:
        return [sheet.title for sheet in book.worksheets]


def open_worksheet(path: Path, name: str, origin: str, scratch: Path, expected: Collection[str]) -> Sheet:
    copy = scratch / f"{uuid4().hex}.csv"
    with _workbook(path) as book, copy.open("w", encoding="utf-8", newline="") as target:
        worksheet = book[name]
        worksheet.reset_dimensions()  # some programs write wrong ones, which would cut rows off
        writer = csv.writer(target, lineterminator="\n")
        writer.writerows([_shown(cell) for cell in row] for row in worksheet.iter_rows())
    sheet = open_delimited(copy, origin, scratch, expected)
    sheet.points_are_decimal = True
    return sheet
