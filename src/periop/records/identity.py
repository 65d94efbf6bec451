"""When two rows are the same row: repeats within a file, and corrections to what is stored."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from periop.records import problems
from periop.records.problems import KEPT, LINE, SET_ASIDE
from periop.records.schema import Table
from periop.records.times import is_exact

ROW = "_row"
"""A stored row's number, which a correction retires."""
FED = "HL7 "
"""Begins every `record_id` that comes from a message."""


@dataclass(frozen=True)
class Distinct:
    rows: pl.DataFrame
    problems: pl.DataFrame
    duplicates: int = 0
    set_aside: int = 0


@dataclass(frozen=True)
class Changes:
    """What to store. `added` includes the `corrected` rows."""

    added: pl.DataFrame
    retired: pl.Series
    corrected: int = 0


def content_of(rows: pl.DataFrame) -> list[str]:
    """The columns that say something, as against where and when the row was stored."""
    return [name for name in rows.columns if not name.startswith("_") and name != "received_time"]


def _hash(*parts: str | pl.Expr) -> pl.Expr:
    # Only ever compared within one call: Polars' hashes change between versions.
    return pl.struct(*parts).hash()


def distinct(table: Table, rows: pl.DataFrame, origin: str) -> Distinct:
    """One file's rows without its repeats. Rows that share an ID and disagree are all set aside."""
    content = content_of(rows)
    key = list(table.key or ("patient_id", "record_id"))
    has_id = pl.lit(True) if table.key else pl.col("record_id").is_not_null()
    alike = [name for name in ("patient_id", table.time, table.subject) if name]
    group = _hash(*(key if table.key else alike))
    if not table.key and rows["record_id"].null_count() < len(rows):
        group = pl.when(has_id).then(_hash(*key)).otherwise(group)
    groups = rows.select(group).to_series()
    if groups.n_unique() == len(rows):
        return Distinct(rows, problems.joined([]))

    shared = groups.is_duplicated()
    suspects = rows.filter(shared).with_columns(_copy=pl.int_range(pl.len(), dtype=pl.UInt32).over(content))
    listed = []
    repeat = pl.col("_copy") > 0
    if "copy" in content:
        vials = repeat & ~has_id & (pl.col("status") == "given")
        reason = "repeats an identical dose: a second vial, or a fault in the extract"
        listed.append(
            problems.listed(suspects.filter(vials), reason=reason, action=KEPT, file=origin, table=table.name)
        )
        suspects = suspects.with_columns(copy=pl.when(vials).then("_copy").otherwise("copy"))
        repeat &= ~vials
    kept = suspects.filter(~repeat).drop("_copy")
    duplicates = len(suspects) - len(kept)

    clash = has_id & (pl.len().over(key) > 1)
    named = table.key[0] if table.key else "record_id"
    lines = pl.col(LINE).head(10).cast(pl.String).str.join(", ").over(key)
    clashing = kept.filter(clash)
    listed.append(
        problems.listed(
            clashing,
            reason=pl.format(f"rows {{}} have the same {named} but different values; keep one", lines),
            action=SET_ASIDE,
            file=origin,
            table=table.name,
            column=named,
            value=pl.col(named),
        )
    )
    rows = pl.concat([rows.filter(~shared), kept.filter(~clash)])
    return Distinct(rows, problems.joined(listed), duplicates, len(clashing))


def paired(table: Table, new: pl.DataFrame, old: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both sides with `_id`. A row with a record_id can match one without, by what else identifies it."""
    if table.key:
        return new.with_columns(_id=_hash(*table.key)), old.with_columns(_id=_hash(*table.key))
    natural = _hash(*(name for name in content_of(new) if name != "record_id"))
    if table.natural_key and table.time:
        parts = [pl.col(n) if n in table.times else pl.col(n).str.to_lowercase() for n in table.natural_key]
        keyed = _hash("patient_id", *parts, f"{table.time}_precision")
        # A stay or therapy gains its end later, so even a dated one is known by its start.
        natural = (
            keyed if table.time == "start_time" else pl.when(is_exact("time")).then(keyed).otherwise(natural)
        )
    new, old = new.with_columns(_id=natural), old.with_columns(_id=natural)
    has_id = pl.col("record_id").is_not_null()
    if not (new.select(has_id.any()).item() or old.select(has_id.any()).item()):
        return new, old
    record, fed = _hash("patient_id", "record_id"), pl.col("record_id").str.starts_with(FED)

    def against(side: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
        matched = record.is_in(other.filter(has_id).select(record).to_series().implode())
        # A feed and a file number the same event differently.
        unlike = [other.filter(~has_id | (fed != ours))["_id"].implode() for ours in (True, False)]
        natural_match = (
            pl.when(fed).then(pl.col("_id").is_in(unlike[0])).otherwise(pl.col("_id").is_in(unlike[1]))
        )
        return side.with_columns(
            _id=pl.when(has_id & (matched | ~natural_match)).then(record).otherwise("_id")
        )

    return against(new, old), against(old, new)


def identified(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with `_id`, which rows of one identity share."""
    return paired(table, rows, rows)[0]


def changes(table: Table, new: pl.DataFrame, old: pl.DataFrame, sent: Collection[str]) -> Changes:
    """How `new` alters `old`. Rows of one identity replace that identity's stored rows together.

    Columns that were not `sent` keep their stored values.
    """
    nothing = pl.Series(ROW, dtype=pl.UInt64)
    if old.is_empty() or new.is_empty():
        return Changes(new, nothing)
    both = pl.concat([new.clear(), old.clear()], how="diagonal").drop(ROW, strict=False)
    new, old = (pl.concat([both, side], how="diagonal") for side in (new, old))
    new, old = paired(table, new, old)
    on = ["_id"] if table.key else ["patient_id", "_id"]
    old = old.join(new, on=on, how="semi")
    if old.is_empty():
        return Changes(new.drop("_id"), nothing)

    content = content_of(new)
    carried = [name for name in content if name not in sent and old[name].null_count() < len(old)]
    if carried:
        agreed = old.group_by(on).agg(pl.when(pl.col(n).n_unique() == 1).then(pl.first(n)) for n in carried)
        new = new.update(agreed, on=on)

    def summary(side: pl.DataFrame) -> pl.DataFrame:
        only_ordered = (pl.col("status") == "ordered") if "copy" in content else pl.lit(False)
        return (
            side.with_columns(_sum=_hash(*content), _ordered=only_ordered)
            .group_by(on)
            .agg(pl.col("_sum").sum(), pl.col("_ordered").all())
        )

    matched = summary(new).join(summary(old), on=on, suffix="_old")
    # An order never replaces the record of a dose given or held.
    stands = (pl.col("_sum") == pl.col("_sum_old")) | (pl.col("_ordered") & ~pl.col("_ordered_old"))
    added = new.join(matched.filter(stands), on=on, how="anti", maintain_order="left")
    replaced = matched.filter(~stands)
    return Changes(
        added.drop("_id"),
        old.join(replaced, on=on, how="semi")[ROW],
        len(added.join(replaced, on=on, how="semi")),
    )
