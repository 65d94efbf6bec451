"""What reading messages needs of a workspace: a clock, and the operations that it already holds."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from periop.errors import InputError
from periop.records import times
from periop.store import Snapshot

if TYPE_CHECKING:
    from periop.sources.hl7.statements import Row


def require_clock(settings: dict[str, object]) -> None:
    if "timezone" not in settings and settings.get("clock") == "wall":
        raise InputError(
            "This workspace's times have no zone, so messages cannot be put in order with them. "
            "Give the hospital's zone, such as --timezone America/New_York."
        )


def stored_operations(snapshot: Snapshot, patient_id: str) -> dict[str, Row]:
    """A patient's exactly timed operations, with their times as a message's are written."""
    written = pl.col("incision_time", "closure_time").dt.convert_time_zone("UTC").dt.strftime("%FT%T%.fZ")
    rows = snapshot.patient(patient_id)["surgeries"].filter(times.is_exact("incision_time"))
    return {row.pop("surgery_id"): row for row in rows.select("surgery_id", written).to_dicts()}
