"""Listening on a port."""

import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import uvicorn

from periop.errors import InputError
from periop.web.app import create_app
from periop.web.settings import Settings
from periop.workspace import Workspace


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(f"periop cannot listen there: {error.strerror}. Give another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(workspace: Workspace, settings: Settings, listening: Callable[[Settings], None]) -> None:
    """Serves until interrupted. Port 0 takes any that is free, and `listening` is told which."""
    with _listen(settings) as listener:
        settings = replace(settings, port=listener.getsockname()[1])
        config = uvicorn.Config(
            create_app(workspace, settings),
            ssl_certfile=settings.certificate,
            ssl_keyfile=settings.private_key,
            log_level="warning",
            access_log=False,  # the audit trail is the record of who saw what
            proxy_headers=False,
            server_header=False,
            ws="none",
            lifespan="on",
            timeout_graceful_shutdown=5,
        )
        try:
            config.load()
        except ssl.SSLError as error:
            raise InputError(
                "The certificate and private key must be a matching pair of PEM files."
            ) from error
        listening(settings)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
