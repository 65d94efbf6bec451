"""Journal rows are read with the files, and read the same once compacted."""

from datetime import UTC, datetime

import polars as pl
from polars.testing import assert_frame_equal

from periop.records import TABLES
from periop.records.checks import Checker
from periop.records.conventions import Conventions
from periop.records.problems import LINE
from periop.store import journal
from periop.store.compaction import compact

RECEIVED = datetime(2025, 6, 10, 15, tzinfo=UTC)


def receive(workspace, table, **row):
    batch = pl.DataFrame([row]).with_row_index(LINE)
    checker = Checker(Conventions(TABLES[table], "feed", lambda: [batch]), "America/New_York")
    rows = checker.check(batch).rows
    with workspace.store.writing() as connection:
        journal.append(connection, TABLES[table], rows, checker.sent, RECEIVED)


def test_journal_rows_correct_and_add_to_the_files_before_and_after_compaction(workspace):
    loaded = workspace(surgeries="surgery_id | incision_time | asa\na | 08:00 | 3")
    start = "2025-06-10 08:00"
    receive(loaded, "surgeries", surgery_id="a", patient_id="a", incision_time=start, room="4")
    receive(loaded, "surgeries", surgery_id="a", patient_id="z", incision_time=start, surgeon="S1")
    for patient, value in [("a", "70"), ("new", "90"), ("a", "72"), ("a", "72")]:
        receive(loaded, "measurements", patient_id=patient, time=start, name="heart rate", value=value)

    def tables():
        return loaded.table("surgeries"), loaded.table("measurements").sort("patient_id")

    surgeries, readings = tables()
    assert surgeries.select("patient_id", "asa", "room", "surgeon").rows() == [("z", 3, "4", "S1")]
    assert readings.select("patient_id", "value", "received_time").rows() == [
        ("a", 72, RECEIVED),
        ("new", 90, RECEIVED),
    ]
    with loaded.store.changing_files() as scratch:
        compact(loaded.store, scratch)
    with loaded.snapshot() as snapshot:
        assert not snapshot.pending
    for before, after in zip((surgeries, readings), tables(), strict=True):
        assert_frame_equal(before, after)
