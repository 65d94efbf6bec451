"""A workspace of each released format opens whole. Never regenerate a kept file: add one for a new format."""

from pathlib import Path

import pytest

import periop
from periop.store.migrating import FORMAT

KEPT = sorted(Path(__file__).parent.glob("format-*.zip"))


def test_the_current_format_has_a_kept_workspace():
    assert f"format-{FORMAT}.zip" in [path.name for path in KEPT]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize("backup", KEPT, ids=lambda path: path.stem)
def test_a_kept_workspace_opens_whole(backup, database, tmp_path, request):
    workspace = periop.Workspace(tmp_path / "w")
    workspace.restore(backup)
    if database == "postgres":
        workspace.move_database(request.getfixturevalue("postgres"))
    assert workspace.check()
    assert workspace.table("surgeries")["incision_time"][0].isoformat() == "2025-06-10T08:00:00-04:00"
    doses = workspace.table("medications").sort("patient_id")
    assert doses.select("dose", "time_precision").rows() == [(2, "exact"), (2, "day")]
    assert workspace.table("measurements")["value"].to_list() == [1.4]
    assert workspace.audit().select("agent", "timing").rows()[0] == ("met", "met")
    assert workspace.audit()["timing"][1] == "met"  # overridden
    assert workspace.reviews().select("surgery_id", "depth", "comment").rows() == [
        ("a", "superficial", "Pus on day 6")
    ]
    assert workspace.users.listing()["name"].to_list() == ["reviewer1"]
    assert workspace.review("b", False, reviewer="reviewer1") == 2
    with pytest.raises(periop.InputError, match="already frozen"):
        workspace.freeze("2025-06")
