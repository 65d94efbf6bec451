"""The templates, which share their blocks and style with the reports."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader

from periop.reports import pages


@cache
def templates() -> Environment:
    loader = ChoiceLoader([PackageLoader("periop.web"), PackageLoader("periop.reports")])
    return pages.templates().overlay(loader=loader, auto_reload=False)
