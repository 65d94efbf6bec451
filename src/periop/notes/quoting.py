"""Findings with the words they were found in, for people to read."""

import polars as pl

from periop.notes.markup import shown
from periop.notes.reader import Texts


def quoted(found: pl.DataFrame, texts: Texts) -> pl.DataFrame:
    """`find_all`'s rows, with each one's `phrase` and `sentence` free of markup."""
    notes = [text or "" for text in texts]

    def cut(start: str, end: str) -> pl.Series:
        spans = found.select("note", start, end).iter_rows()
        return pl.Series([shown(notes[note][a:b]) for note, a, b in spans], dtype=pl.String)

    return found.with_columns(phrase=cut("start", "end"), sentence=cut("sentence_start", "sentence_end"))
