"""`periop serve`."""

from pathlib import Path
from typing import Annotated

import typer

from periop.cli.options import DEFAULT_WORKSPACE, WorkspaceOption


def serve(
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs TLS or --proxy.")] = "127.0.0.1",
    name: Annotated[
        list[str] | None, typer.Option(help="A host name that browsers use. May be repeated.")
    ] = None,
    certificate: Annotated[Path | None, typer.Option(help="For TLS: a PEM certificate chain.")] = None,
    private_key: Annotated[Path | None, typer.Option(help="For TLS: its PEM private key.")] = None,
    proxy: Annotated[
        str | None, typer.Option(help="The IP address of a reverse proxy that serves HTTPS.")
    ] = None,
    idle_minutes: Annotated[int, typer.Option(min=1, max=720, help="Sign out after this long idle.")] = 30,
) -> None:
    """Serve the web app and its JSON API."""
    from periop.cli.terminal import say
    from periop.web import server
    from periop.web.settings import Settings
    from periop.workspace import Workspace

    settings = Settings(
        host=host,
        port=port,
        names=name or (),
        certificate=certificate,
        private_key=private_key,
        proxy=proxy,
        idle_minutes=idle_minutes,
    )
    served = Workspace(workspace)

    def listening(bound: Settings) -> None:
        say(f"Serving {served.folder} at {bound.url}  (Ctrl+C stops it)")
        if served.users.listing().is_empty():
            say(f"Nobody can sign in yet. Run: periop users add NAME --role admin -w {workspace}")

    server.serve(served, settings, listening)


def register(app: typer.Typer) -> None:
    app.command()(serve)
