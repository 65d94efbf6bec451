"""Prophylaxis audit, infection surveillance and complication forecasts for surgical quality teams."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from periop.errors import InputError

if TYPE_CHECKING:
    from periop.workspace import Workspace

__all__ = ["InputError", "Workspace"]


def __getattr__(name: str) -> Any:
    # Packages load on first use, so that `periop --help` does not wait for Polars or scikit-learn.
    if name == "Workspace":
        return import_module("periop.workspace").Workspace
    if not name.startswith("_") and find_spec(f"periop.{name}"):
        return import_module(f"periop.{name}")
    raise AttributeError(f"module 'periop' has no attribute {name!r}")
