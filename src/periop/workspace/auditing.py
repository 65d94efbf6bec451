"""The prophylaxis audit."""

from periop.workspace.shards import Shards


class Auditing(Shards):
    pass
