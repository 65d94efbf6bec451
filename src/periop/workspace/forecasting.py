"""Forecasts."""

from periop.workspace.shards import Shards


class Forecasting(Shards):
    pass
