"""The manual's list of commands: `python -m periop.cli.reference > docs/commands.md`."""

from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from periop.cli import application

_INTRODUCTION = """# Commands

`-w FOLDER` names the workspace; the default is `$PERIOP_WORKSPACE`, else `./periop-workspace`. `-o` chooses
a format by its ending: `.csv`, `.xlsx`, `.parquet`, `.json` or `.html`. Without it, a summary is printed.
The exit code is 0 when done, 2 for wrong usage, and 3 when input is refused. `--help` after a command
explains its options. This page is generated from the commands themselves.

| Command | Does | Options |
|---|---|---|"""


def _rows(name: str, command: Any) -> Iterator[str]:
    if not hasattr(command, "commands") or command.invoke_without_command:
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        words = [p.name.upper() if p.required else f"[{p.name.upper()}]" for p in arguments]
        options = " ".join(
            f"`{min(p.opts, key=len)}`" for p in command.params if p not in arguments and not p.hidden
        )
        yield f"| `{' '.join([name, *words])}` | {(command.help or '').partition(chr(10))[0]} | {options} |"
    for word, inner in getattr(command, "commands", {}).items():
        yield from _rows(f"{name} {word}", inner)


def reference() -> str:
    return "\n".join([_INTRODUCTION, *_rows("periop", get_command(application()))]) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
