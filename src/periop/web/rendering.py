"""The templates, which share their blocks and style with the reports."""

import re
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader

from periop.reports import pages


@cache
def _unwanted_styles() -> list[str]:
    """Unless its ID is taken, Plotly adds an inline style for maps, which our security policy refuses."""
    return re.findall(r'getElementById\("([0-9a-f]{64})"\)', pages.plotly_script())


@cache
def templates() -> Environment:
    loader = ChoiceLoader([PackageLoader("periop.web"), PackageLoader("periop.reports")])
    environment = pages.templates().overlay(loader=loader, auto_reload=False)
    environment.globals = environment.globals | {"unwanted_styles": _unwanted_styles}
    return environment
