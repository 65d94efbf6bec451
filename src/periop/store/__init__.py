"""What a workspace keeps on disk: immutable Parquet shards, and a database that lists the live ones."""

from periop.store.database import Store
from periop.store.snapshot import Snapshot

__all__ = ["Snapshot", "Store"]
