"""The server's memory and files over a replayed week."""

import os
import statistics
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Row
from benchmarks.serving import replay_server
from periop import Workspace
from periop.feeds import programmes
from periop.feeds.rehearsal import next_morning
from periop.feeds.replay import Pace, play
from periop.feeds.showing import simulated_model

ROOMS = int(os.environ.get("PERIOP_ROOMS", "4"))
DAYS = 7


def measure() -> list[Row]:
    start, days = next_morning(None), [[] for _ in range(DAYS)]
    with TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder) / "workspace")
        workspace.prepare_feed(programmes.SIMULATED_SITE)
        workspace.add_tower_model(simulated_model(300))
        with replay_server(workspace) as server:

            def sent(moment, _):
                if (day := max(0, (moment - start).days)) < DAYS:
                    days[day].append(server.memory())
                return day < DAYS

            messages = programmes.in_order(programmes.simulated(ROOMS, start, start + timedelta(days=DAYS)))
            played = play(messages, ("127.0.0.1", server.hl7_port), Pace(0, stride=timedelta(hours=1)), sent)
        with workspace.snapshot() as snapshot:
            files, rows = len(snapshot.files), sum(snapshot.counts.values())
        forecasts = len(workspace.live_forecasts())
    daily = [statistics.median(day) for day in days]
    growth = daily[-1] / daily[1] - 1
    return [
        Row(
            "speed",
            f"Memory of the server over a replayed week, {ROOMS} rooms in use day and night",
            f"{daily[-1]:.0f} MB on day 7",
            f"{daily[1]:.0f} MB on day 2",
            f"{growth:+.0%}",
            "flat, taken as within 10%",
            growth <= 0.1,
            f"Simulated patients, as fast as they are acknowledged: {played.answers.total():,} messages, "
            f"{rows:,} rows in {files} files, and {forecasts:,} forecasts. Median resident megabytes by day: "
            f"{', '.join(f'{each:.0f}' for each in daily)}. PERIOP_ROOMS sets the rooms.",
        )
    ]
