from pathlib import Path

from periop.records.reference import reference


def test_the_manual_lists_the_columns_as_they_are_declared():
    assert (Path(__file__).parents[2] / "docs" / "tables.md").read_text("utf-8") == reference()
