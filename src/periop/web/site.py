"""What every request shares."""

from collections.abc import Sequence
from typing import Any

from periop.web.features import Link
from periop.web.settings import Settings
from periop.workspace import Workspace


class Site:
    def __init__(self, workspace: Workspace, settings: Settings, links: Sequence[Link]) -> None:
        self.workspace = workspace
        self.settings = settings
        self.links = sorted(links)
        self.messages: dict[str, tuple[str, str]] = {}
        """What each session's next page is to say. It may name a patient, so it is not put in a cookie."""
        self.services: dict[str, Any] = {}
        """What features keep running, by name."""

    @property
    def simulated(self) -> bool:
        return self.workspace.context().simulated

    def cookie(self, name: str) -> str:
        """Browsers accept a __Host- cookie only by HTTPS, and from this very host."""
        return f"__Host-periop-{name}" if self.settings.secure else f"periop-{name}"
