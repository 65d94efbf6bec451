"""The counts that reconcile an import."""

from dataclasses import dataclass, field


@dataclass
class Tally:
    """One file's rows. `read` always equals `kept` plus `set_aside` plus `duplicates`."""

    table: str
    file: str
    read: int = 0
    kept: int = 0
    set_aside: int = 0
    duplicates: int = 0
    corrected: int = 0
    """Those of the rows kept that replaced a stored row."""
    notices: list[str] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        for name in ("read", "kept", "set_aside", "duplicates", "corrected", "notices"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
