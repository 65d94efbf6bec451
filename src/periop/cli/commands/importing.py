"""`periop import`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from periop.cli.options import DEFAULT_WORKSPACE, WorkspaceOption, opened
from periop.errors import InputError

if TYPE_CHECKING:
    from periop.workspace import ImportSummary, Workspace


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


MappingOption = Annotated[str | None, typer.Option(help="A mapping file, or mimic-iv or vitaldb.")]
TimezoneOption = Annotated[str | None, typer.Option(help="The hospital's zone, such as Europe/Lisbon.")]
DateOrderOption = Annotated[DateOrder | None, typer.Option(help="Whether 03/04 has the day or month first.")]
DecimalOption = Annotated[DecimalMark | None, typer.Option(help="The decimal mark, if 1,500 is in doubt.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Check and count, but store nothing.")]


def load(
    workspace: "Workspace",
    path: Path,
    mapping: str | None,
    timezone: str | None,
    date_order: DateOrder | None,
    decimal: DecimalMark | None,
    dry_run: bool,
) -> "ImportSummary":
    try:
        return workspace.load(
            path,
            mapping=mapping,
            timezone=timezone,
            date_order=date_order.value if date_order else None,
            decimal=decimal.value if decimal else None,
            dry_run=dry_run,
        )
    except InputError as error:
        raise InputError(f"{error} Nothing was imported.") from error


def describe(summary: "ImportSummary") -> None:
    from periop.cli.terminal import say, show

    show(summary.counts, "Dry run: nothing was stored" if summary.dry_run else "Imported")
    for notice in [f"{t.file}: {n}." for t in summary.tallies for n in t.notices] + summary.notices:
        say(notice)


def import_(
    path: Annotated[Path | None, typer.Argument(help="A folder of files, or one workbook or file.")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    mapping: MappingOption = None,
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    decimal: DecimalOption = None,
    dry_run: DryRunOption = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the latest import.")] = False,
) -> None:
    """Import an extract into the workspace."""
    if undo == (path is not None) or (undo and dry_run):
        raise typer.BadParameter("give the extract's path, or --undo alone")
    if path is None:
        with opened(workspace) as ws:
            tallies = ws.undo()
        typer.echo(f"Undid the latest import, which had kept {sum(t.kept for t in tallies):,} rows.")
        return
    with opened(workspace) as ws:
        summary = load(ws, path, mapping, timezone, date_order, decimal, dry_run)
    describe(summary)


def register(app: typer.Typer) -> None:
    app.command("import")(import_)
