"""The site's own terms."""

from periop.workspace.shards import Shards


class Teaching(Shards):
    pass
