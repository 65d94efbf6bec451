"""Marking findings whose sentence was copied forward from an earlier note."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import polars as pl

from periop.notes.concepts import FLAGS

_TOO_SHORT = 3
"""Words under which a sentence, such as "Febrile.", is taken as written afresh."""
_DISTINCTIVE = 10
"""Words from which a sentence is a copy however long ago it was first written."""
_RECENT = timedelta(days=30)


def copied(
    found: pl.DataFrame, patients: Sequence[Any] | pl.Series, order: Sequence[Any] | pl.Series | None
) -> pl.Series:
    """`found` has each finding's `note`, and its sentence's `fingerprint` and number of `words`."""
    note = found["note"]
    moment = note if order is None else pl.Series(order).gather(note)
    same = ["patient", "fingerprint", "concept", "site", *FLAGS]
    rows = found.with_columns(patient=pl.Series(patients).gather(note), moment=moment)
    repeat = pl.all_horizontal(pl.col(column) == pl.col(column).shift() for column in same)
    if moment.dtype.is_temporal():
        # The same few words, months later, are more likely a new infection than an old note.
        repeat &= (pl.col("words") >= _DISTINCTIVE) | (pl.col("moment").diff() <= _RECENT)
    marked = (
        rows.drop_nulls(["patient", "moment"])
        .select(*same, "moment", "note", "words")
        .unique()
        .sort(*same, "moment", "note")
        .select(*same[1:], "note", copied=repeat & (pl.col("words") >= _TOO_SHORT))
    )
    joined = rows.join(marked, on=[*same[1:], "note"], how="left", maintain_order="left")
    return joined["copied"].fill_null(False)
