"""Rows on their way in, sorted by shard, and held on disk once they outgrow memory."""

from pathlib import Path
from uuid import uuid4

import polars as pl

from periop.store.snapshot import SHARD_PATIENTS

_MEMORY = 128 * 2**20


class PatientNumbers:
    """Gives each new patient the next number."""

    def __init__(self, stored: pl.DataFrame) -> None:
        self.numbers, self._stored = stored, len(stored)

    @property
    def added(self) -> pl.DataFrame:
        return self.numbers.slice(self._stored)

    def by_shard(self, rows: pl.DataFrame) -> dict[int, pl.DataFrame]:
        patients = rows.select(pl.col("patient_id").unique(maintain_order=True))
        known = self.numbers.join(patients, on="patient_id", how="semi")
        if len(known) < len(patients):
            new = patients.join(known, on="patient_id", how="anti", maintain_order="left")
            start = self.numbers["number"][-1] + 1 if len(self.numbers) else 0
            new = new.with_row_index("number", start).select(self.numbers.columns)
            self.numbers, known = pl.concat([self.numbers, new]), pl.concat([known, new])
        shards = known["number"] // SHARD_PATIENTS
        if shards.n_unique() <= 1:
            return dict.fromkeys(shards.head(1), rows)
        shard = pl.col("patient_id").replace_strict(known["patient_id"], shards)
        parts = rows.with_columns(_shard=shard).partition_by("_shard", as_dict=True, include_key=False)
        return {key: part for (key,), part in parts.items()}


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
