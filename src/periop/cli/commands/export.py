"""`periop export`."""

from typing import Annotated

import typer

from periop.cli.options import DEFAULT_WORKSPACE, OutputOption, WorkspaceOption, opened


def export(
    table: Annotated[str, typer.Argument(help="A table, such as surgeries; or problems.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    output: OutputOption = None,
) -> None:
    """Write a stored table to a file, in a form that imports again."""
    from periop.cli.output import write_result
    from periop.cli.terminal import show
    from periop.records.written import as_written

    with opened(workspace) as ws:
        context = ws.context()
        typed = output is not None and output.suffix.lower() == ".parquet"
        rows = ws.problems() if table == "problems" else as_written(ws.table(table), context, typed=typed)
    if output:
        write_result(output, rows, table.capitalize(), simulated=context.simulated)
    else:
        filled = [column.name for column in rows if column.null_count() < len(rows)]
        show(rows.select(filled[:8]).head(10), f"{len(rows):,} rows; -o writes them all")


def register(app: typer.Typer) -> None:
    app.command()(export)
