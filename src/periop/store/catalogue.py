"""The database tables that say which clinical rows are live."""

import sqlalchemy as sa

metadata = sa.MetaData()

batches = sa.Table(
    "batches",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("created", sa.String, nullable=False),
    sa.Column("kind", sa.String, nullable=False),  # "import", or "feed" for compacted journal rows
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("summary", sa.JSON, nullable=False),
    sa.Column("undone", sa.Boolean, nullable=False),
)

files = sa.Table(
    "files",
    metadata,
    sa.Column("path", sa.String, primary_key=True),
    sa.Column("batch", sa.Integer, sa.ForeignKey("batches.id"), nullable=False),
    sa.Column("table", sa.String, nullable=False),
    sa.Column("shard", sa.Integer, nullable=False),
    sa.Column("kind", sa.String, nullable=False),  # "rows", or "retired": numbers of corrected rows
    sa.Column("rows", sa.BigInteger, nullable=False),
    sa.Column("first", sa.BigInteger),  # microseconds since 1970, UTC
    sa.Column("last", sa.BigInteger),
    sa.Column("sha256", sa.String, nullable=False),
)

journal = sa.Table(
    "journal",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("table", sa.String, nullable=False),
    sa.Column("sent", sa.JSON, nullable=False),
    sa.Column("rows", sa.JSON, nullable=False),
    sqlite_autoincrement=True,
)
