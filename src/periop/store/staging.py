"""Rows on their way in, sorted by shard, and held on disk once they outgrow memory."""

from pathlib import Path
from uuid import uuid4

import polars as pl

_MEMORY = 128 * 2**20


class Staged:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._parts: dict[int, list[pl.DataFrame | Path]] = {}
        self._size = 0.0

    @property
    def shards(self) -> list[int]:
        return sorted(self._parts)

    def add(self, shard: int, rows: pl.DataFrame) -> None:
        self._parts.setdefault(shard, []).append(rows)
        self._size += rows.estimated_size()
        if self._size > _MEMORY:
            for parts in self._parts.values():
                if held := [part for part in parts if isinstance(part, pl.DataFrame)]:
                    path = self._scratch / f"{uuid4().hex}.arrow"
                    pl.concat(held).write_ipc(path, compression="lz4")
                    parts[-len(held) :] = [path]
            self._size = 0

    def take(self, shard: int) -> pl.DataFrame:
        parts = self._parts.pop(shard)
        return pl.concat(pl.read_ipc(part.read_bytes()) if isinstance(part, Path) else part for part in parts)
