"""A clock that a test sets, and a small forecast, for the tower's tests."""

from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import polars as pl
from hl7_text import at

import periop
from periop.feeds.clock import Clock

ZONE = "America/New_York"


class SetClock(Clock):
    def __init__(self, time="05:00"):
        super().__init__()
        self.set(time)

    def set(self, time):
        self.now = datetime.strptime(at(time).ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=ZoneInfo(ZONE))

    def _reading(self):
        return self.now.astimezone(UTC)


@cache
def harm_model():
    """A forecast of "harm", which befalls those whose pressure runs low. Its patients are made up."""
    from periop.learn.files import dump_model
    from periop.learn.methods import Method

    random, surgeries, labels, readings = Random(0), [], [], []
    for number in range(160):
        start, low = datetime(2025, 1, 1, 8) + timedelta(days=number // 2), number % 3 == 0
        whose = {"surgery_id": f"T{number}", "patient_id": f"T{number}"}
        times = {"incision_time": start, "closure_time": start + timedelta(minutes=70)}
        surgeries.append(
            whose
            | times
            | {"age": 45 + 20 * low + random.gauss(0, 12), "asa": 2 + (random.random() < 0.2 + 0.5 * low)}
        )
        labels.append({"surgery_id": whose["surgery_id"], "outcome": "harm", "value": int(low)})
        level = random.gauss(58 if low else 85, 6)
        for minute in range(-5, 70):
            for name, value in (("map", level), ("heart rate", 70)):
                time = start + timedelta(minutes=minute)
                readings.append(
                    {
                        "patient_id": whose["patient_id"],
                        "time": time,
                        "name": name,
                        "value": value + random.gauss(0, 3),
                    }
                )
    with TemporaryDirectory() as folder:
        Path(folder, "extract").mkdir()
        for name, rows in {"surgeries": surgeries, "labels": labels, "measurements": readings}.items():
            pl.DataFrame(rows).write_parquet(f"{folder}/extract/{name}.parquet")
        workspace = periop.Workspace(f"{folder}/workspace")
        workspace.load(f"{folder}/extract", timezone=ZONE)
        return dump_model(workspace.train_forecast("harm", method=Method("logistic")).model)
