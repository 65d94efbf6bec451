"""Moving the journal's rows into Parquet."""

from pathlib import Path

from periop.records import TABLES
from periop.store import catalogue, journal
from periop.store.batch import NewBatch
from periop.store.database import Store
from periop.store.merging import Merger
from periop.store.snapshot import Snapshot


def compact(store: Store, scratch: Path) -> None:
    """Call while holding `Store.changing_files`. Readers see the same rows before and after."""
    before = Snapshot.read(store)
    if not before.pending:
        return
    zone = {name: value for name, value in before.settings.items() if name == "timezone"}
    batch = NewBatch(store, before, "feed", zone or {"clock": "offset"})
    merger = Merger(batch, scratch)
    for table in TABLES.values():
        for rows, sent in journal.rounds(table, journal.frame(table, before.pending, before.zone)):
            for shard, part in merger.split(table, rows).items():
                merger.store(table, shard, part, sent)
    merger.finish()
    with store.writing() as connection:
        batch.publish(connection, {})
        connection.execute(catalogue.journal.delete().where(catalogue.journal.c.id <= before.pending[-1].id))
