"""The Parquet files that the database lists, and reading them back."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import polars as pl

from periop.errors import InputError


def earlier_of(table: str) -> str:
    """Where the versions of a table's rows that a feed replaced are kept."""
    return f"{table}.earlier"


def sent_to(table: str) -> str:
    """Where a feed's updates to a table are kept as they came."""
    return f"{table}.sent"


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


def verified(folder: Path, file: File) -> pl.LazyFrame:
    path = folder / file.path
    content = path.read_bytes() if path.is_file() else b""
    # Parquet reads a changed byte as a changed value, so every read is checked.
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise InputError(f"{path} is missing or damaged. Restore the workspace from a backup.")
    return pl.scan_parquet(content)


@lru_cache(4096)
def patients_in(folder: Path, file: File) -> pl.Series:
    """Hashed, so that it is small and names nobody. A false match only costs a read."""
    return verified(folder, file).select(pl.col("patient_id").unique()).collect().to_series().hash()
