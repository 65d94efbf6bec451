"""Infection surveillance."""

from periop.workspace.shards import Shards


class Screening(Shards):
    pass
