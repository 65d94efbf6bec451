"""The README and the guides are run as written; every other page's commands and links must exist."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest
from typer.main import get_command

from periop.cli import application
from periop.cli.reference import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def commands(page):
    for block in blocks(page, "(?:sh|csv|toml|python|ini|json|)"):
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith(("periop ", "export ")):
                yield shlex.split(line, comments=True)


def follow(page, cli, monkeypatch):
    for first, *words in commands(page):
        if first == "export":
            monkeypatch.setenv(*words[0].split("="))
        else:
            code, printed = cli(*words)
            assert code == 0, printed
    for block in blocks(page, "python"):
        exec(block, {})


def test_the_readme_gives_the_verdicts_that_it_promises(cli, monkeypatch, tmp_path):
    (tmp_path / "extract").mkdir()
    for name, rows in zip(("surgeries", "medications"), blocks(PAGES[0], "csv"), strict=True):
        (tmp_path / "extract" / f"{name}.csv").write_text(rows)
    follow(PAGES[0], cli, monkeypatch)
    audit = pl.read_csv(tmp_path / "results" / "audit.csv")
    assert audit.select("agent", "redose", "overall").rows() == [
        ("met", "not applicable", "met"),
        ("not met", "not met", "not met"),
    ]


@pytest.mark.parametrize("role", ["reviewer", "pharmacist", "anaesthetist", "analyst"])
def test_a_guide_works_as_written(cli, monkeypatch, role):
    follow(ROOT / "docs" / f"{role}.md", cli, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_names_only_real_commands_options_and_pages(page):
    for first, *words in commands(page):
        command = get_command(application())
        while first == "periop" and words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert first == "export" or command.name, words
        assert {word for word in words if re.match("--?[a-z]", word)} <= known | {"--help"}
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_list_of_commands_is_current():
    assert (ROOT / "docs" / "commands.md").read_text("utf-8") == reference()
