"""The secret behind opaque keys; reviews and assignments; the screen's settings and models."""

from secrets import token_bytes

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def _history(name: str, *columns: sa.Column) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("created", sa.String, nullable=False),
        *columns,
        sqlite_autoincrement=True,
    )


def upgrade() -> None:
    secrets = op.create_table(
        "secrets",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("value", sa.LargeBinary, nullable=False),
    )
    op.bulk_insert(secrets, [{"name": "keys", "value": token_bytes(32)}])
    _history(
        "reviews",
        sa.Column("key", sa.String, nullable=False, index=True),
        sa.Column("reviewer", sa.String, nullable=False),
        sa.Column("definition", sa.String, nullable=False),
        sa.Column("edition", sa.String, nullable=False),
        sa.Column("infection", sa.Boolean),
        sa.Column("depth", sa.String),
        sa.Column("event_date", sa.Date),
        sa.Column("criterion", sa.String),
        sa.Column("organisms", sa.String),
        sa.Column("patos", sa.Boolean),
        sa.Column("found_by", sa.String),
        sa.Column("comment", sa.String),
        sa.Column("second", sa.Boolean, nullable=False),
        sa.Column("review", sa.String, nullable=False),
        sa.Column("seen", sa.JSON, nullable=False),
    )
    _history(
        "assignments",
        sa.Column("key", sa.String, nullable=False),
        sa.Column("assigned_to", sa.String),
        sa.Column("assigned_by", sa.String),
    )
    _history(
        "screen_settings",
        sa.Column("by", sa.String),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("value", sa.JSON, nullable=False),
    )
    _history(
        "screen_models",
        sa.Column("by", sa.String),
        sa.Column("summary", sa.JSON, nullable=False),
        sa.Column("report", sa.String, nullable=False),
        sa.Column("file", sa.LargeBinary, nullable=False),
    )
