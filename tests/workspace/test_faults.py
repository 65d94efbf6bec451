"""Writers that are killed or run out of disk, and a worker that dies."""

import os
import signal
import subprocess
import sys
from functools import partial

import pytest

import periop
from periop.store import numbering

SURGERIES = "surgery_id | incision_time | category\na | 08:00 | COLO\nb | 08:00 | HPRO"

# Runs a command in a child again and again, killing it one step later each time, until it finishes.
# A step is a SQL statement, or a file being opened, renamed or deleted.
KILLED_AT_EACH_STEP = """
import os, shutil, signal, sys, sqlalchemy as sa
import periop.workspace, periop.cli.terminal
from periop.cli import main
source, *command = sys.argv[1:]
for limit in (round(1.25**n) + n for n in range(40)):
    folder = f"{source}-{limit}"
    shutil.copytree(source, folder)
    if os.fork() == 0:
        steps = []
        def step(*_):
            steps.append(1)
            if len(steps) == limit: os.kill(os.getpid(), signal.SIGKILL)
        for event in ("after_cursor_execute", "commit"): sa.event.listen(sa.Engine, event, step)
        watched = ("open", "os.rename", "os.remove")
        sys.addaudithook(lambda event, given: event in watched and folder in str(given[0]) and step())
        try: main([*command, "-w", folder])
        except SystemExit as stop: os._exit(stop.code)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    if status != -signal.SIGKILL: sys.exit(status)
"""


def state(workspace):
    workspace.check()
    return (
        workspace.table("surgeries")["surgery_id"].sort().to_list(),
        len(workspace.reviews()),
        len(workspace.taught_terms()),
    )


@pytest.mark.parametrize(
    ("command", "after"),
    [
        ("import --undo", (["a", "b"], 0, 0)),
        ("erase --patient-id b --yes", (["a", "c"], 0, 0)),
        ("terms teach drug cefo cefoxitin", (["a", "b", "c"], 0, 1)),
    ],
)
def test_a_killed_command_happened_whole_or_not_at_all(workspace, extract, command, after):
    loaded = workspace(surgeries=SURGERIES)
    loaded.load(extract(surgeries="surgery_id | incision_time\nc | 08:00"))
    before = state(loaded)
    loaded.store.close()
    subprocess.run(
        [sys.executable, "-c", KILLED_AT_EACH_STEP, loaded.folder, *command.split()], check=True, timeout=300
    )
    states = [
        state(periop.Workspace(folder)) for folder in loaded.folder.parent.glob(f"{loaded.folder.name}-*")
    ]
    assert all(each in (before, after) for each in states)
    assert before in states
    assert after in states


@pytest.mark.parametrize("command", ["import {files}", "backup {folder}/copy.zip"])
def test_a_full_disk_gives_a_message_and_loses_nothing(workspace, extract, command, tmp_path):
    loaded = workspace(surgeries=SURGERIES)
    files = extract(notes=[{"surgery_id": "a", "time": "09:00", "text": os.urandom(60_000).hex()}])
    limited = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000,) * 2); import periop.__main__"
    )
    words = command.format(files=files, folder=tmp_path).split()
    stopped = subprocess.run(
        [sys.executable, "-B", "-c", limited, *words, "-w", loaded.folder], capture_output=True, text=True
    )
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (3, False), stopped.stderr
    assert (state(loaded), len(loaded.table("notes"))) == ((["a", "b"], 0, 0), 0)
    assert not list(tmp_path.glob("*.zip"))


def test_a_worker_that_dies_costs_no_rows(workspace, monkeypatch, tmp_path):
    def die_once(marker, records):
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return records["surgeries"]["surgery_id"].item()

    monkeypatch.setattr(numbering, "SHARD_PATIENTS", 1)
    remote = periop.Workspace(workspace(surgeries=SURGERIES).folder, scheduler="1")
    assert remote.each_shard(partial(die_once, tmp_path / "died"), "Reading") == ["a", "b"]
    assert (tmp_path / "died").exists()
