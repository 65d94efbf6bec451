"""A feed without its socket, on a clock that the test sets."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hl7_text import at

import periop
from periop.feeds.clock import Clock
from periop.feeds.intake import Intake
from periop.sources.mapping import parse_mapping
from periop.store.compaction import compact

ZONE = "America/New_York"


class SetClock(Clock):
    def __init__(self, time="05:00"):
        super().__init__()
        self.set(time)

    def set(self, time):
        self.now = datetime.strptime(at(time).ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=ZoneInfo(ZONE))

    def _reading(self):
        return self.now.astimezone(UTC)


class Feed:
    def __init__(self, workspace, mapping, timezone):
        self.workspace, self.clock = workspace, SetClock()
        self.mapping = parse_mapping(mapping.encode(), "mapping.toml")
        workspace.prepare_feed(self.mapping, timezone)
        self.intake = Intake(workspace, self.mapping, self.clock)

    def send(self, *messages):
        """Each message's (code, reason), from its MSA segment."""
        answers = self.intake.receive([each.encode() if isinstance(each, str) else each for each in messages])
        fields = [[*answer.decode().split("\r")[1].split("|"), "", ""] for answer in answers]
        return [(each[1], each[3]) for each in fields]

    def accept(self, *messages):
        """One at a time, as a sender that waits for each answer."""
        for message in messages:
            assert self.send(message) == [("AA", "")]

    def compact(self, through=None):
        with self.workspace.store.changing_files() as scratch:
            compact(self.workspace.store, scratch, through)

    def rows(self, table, *columns):
        """Sorted, with times as on the clock. They must read the same once the journal is compacted."""

        def read():
            rows = self.workspace.table(table).select(columns).rows()
            shown = [tuple(f"{v:%H:%M}" if isinstance(v, datetime) else v for v in row) for row in rows]
            return sorted(shown, key=repr)

        before = read()
        self.compact()
        assert read() == before
        return before


@pytest.fixture
def new_feed(tmp_path):
    def make(mapping="", workspace=None, timezone=ZONE):
        return Feed(workspace or periop.Workspace(tmp_path / "fed"), mapping, timezone)

    return make


@pytest.fixture
def feed(new_feed):
    return new_feed()


@pytest.fixture(scope="session")
def model():
    """A forecast of "harm", which befalls those whose pressure runs low. Its patients are made up."""
    from periop.learn.files import dump_model
    from periop.learn.methods import Method

    random, surgeries, labels, readings = Random(0), [], [], []
    for number in range(160):
        start, low = datetime(2025, 1, 1, 8) + timedelta(days=number // 2), number % 3 == 0
        whose = {"surgery_id": f"T{number}", "patient_id": f"T{number}"}
        times = {"incision_time": start, "closure_time": start + timedelta(minutes=70)}
        surgeries.append(whose | times | {"age": 45 + 20 * low + random.gauss(0, 12), "asa": 2 + (random.random() < 0.2 + 0.5 * low)})
        labels.append({"surgery_id": whose["surgery_id"], "outcome": "harm", "value": int(low)})
        level = random.gauss(58 if low else 85, 6)
        for minute in range(-5, 70):
            for name, value in (("map", level), ("heart rate", 70)):
                time = start + timedelta(minutes=minute)
                readings.append({"patient_id": whose["patient_id"], "time": time, "name": name, "value": value + random.gauss(0, 3)})
    with TemporaryDirectory() as folder:
        Path(folder, "extract").mkdir()
        for name, rows in {"surgeries": surgeries, "labels": labels, "measurements": readings}.items():
            pl.DataFrame(rows).write_parquet(f"{folder}/extract/{name}.parquet")
        workspace = periop.Workspace(f"{folder}/workspace")
        workspace.load(f"{folder}/extract", timezone=ZONE)
        return dump_model(workspace.train_forecast("harm", method=Method("logistic")).model)


@pytest.fixture
def set_clock():
    return SetClock()
