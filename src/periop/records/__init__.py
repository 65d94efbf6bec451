"""The twelve tables: their schemas, the checks on the way in, and one shard of them in memory."""

from periop.records.schema import TABLES, Column, Table
from periop.records.shard import Context, Coverage, Records

__all__ = ["TABLES", "Column", "Context", "Coverage", "Records", "Table"]
