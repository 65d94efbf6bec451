"""Outcomes derived from the records."""

from periop.workspace.shards import Shards


class Deriving(Shards):
    pass
