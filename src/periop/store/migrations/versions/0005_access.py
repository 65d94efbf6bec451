"""Users and their credentials, the audit trail, and overridden verdicts."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.create_table(
        "users",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("password", sa.String),
        sa.Column("must_change", sa.Boolean, nullable=False),
        sa.Column("active", sa.Boolean, nullable=False),
        sa.Column("created", sa.String, nullable=False),
    )
    op.create_table(
        "credentials",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("digest", sa.String, nullable=False, unique=True),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("user", sa.String, sa.ForeignKey("users.name"), nullable=False),
        sa.Column("label", sa.String, nullable=False),
        sa.Column("created", sa.String, nullable=False),
        sa.Column("used", sa.String),
        sa.Column("expires", sa.String, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "login_failures",
        sa.Column("subject", sa.String, primary_key=True),
        sa.Column("count", sa.Integer, nullable=False),
        sa.Column("last", sa.String, nullable=False),
    )
    op.create_table(
        "trail",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("time", sa.String, nullable=False),
        sa.Column("user", sa.String, index=True),
        sa.Column("action", sa.String, nullable=False, index=True),
        sa.Column("key", sa.String, index=True),
        sa.Column("detail", sa.String),
        sa.Column("address", sa.String),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "overrides",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", sa.String, nullable=False, index=True),
        sa.Column("created", sa.String, nullable=False),
        sa.Column("by", sa.String, nullable=False),
        sa.Column("element", sa.String, nullable=False),
        sa.Column("was", sa.String, nullable=False),
        sa.Column("verdict", sa.String),
        sa.Column("reason", sa.String, nullable=False),
        sqlite_autoincrement=True,
    )
