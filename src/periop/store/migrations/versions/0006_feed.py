"""The HL7 feed, merged patients, and the control tower's models, forecasts and alerts."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def _needed(kind: type[sa.types.TypeEngine], *names: str) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: type[sa.types.TypeEngine], *names: str) -> list[sa.Column]:
    return [sa.Column(name, kind) for name in names]


def _numbered(name: str, *parts: sa.schema.SchemaItem) -> None:
    op.create_table(name, sa.Column("id", sa.Integer, primary_key=True), *parts, sqlite_autoincrement=True)


def upgrade() -> None:
    _numbered(
        "aliases",
        *_needed(sa.String, "patient_id", "into"),
        *_needed(sa.BigInteger, "time"),
        *_optional(sa.Integer, "batch"),
        *_optional(sa.BigInteger, "undone"),
    )
    op.create_table(
        "feed_digests",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("received", sa.BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "feed_memory", sa.Column("patient_id", sa.String, primary_key=True), *_needed(sa.JSON, "known")
    )
    _numbered(
        "feed_messages",
        *_needed(sa.BigInteger, "received"),
        *_needed(sa.String, "sender", "kind", "code", "reason"),
        *_optional(sa.String, "patient_id"),
        *_needed(sa.Text, "message"),
    )
    _numbered(
        "tower_models",
        *_needed(sa.String, "outcome", "sha256"),
        *_needed(sa.BigInteger, "added"),
        *_optional(sa.BigInteger, "retired"),
        *_needed(sa.LargeBinary, "file"),
    )
    _numbered("tower_modes", *_needed(sa.BigInteger, "time"), *_needed(sa.Boolean, "shown"))
    op.create_table(
        "tower_watches",
        sa.Column("surgery_id", sa.String, primary_key=True),
        sa.Column("key", sa.String, nullable=False, index=True),
        *_needed(sa.String, "patient_id"),
        *_optional(sa.String, "room"),
        sa.Column("latest", sa.BigInteger, nullable=False, index=True),
        *_needed(sa.Integer, "minutes"),
    )
    op.create_table(
        "tower_forecasts",
        sa.Column("surgery_id", sa.String, primary_key=True),
        sa.Column("model", sa.Integer, primary_key=True),
        sa.Column("time", sa.BigInteger, primary_key=True),
        sa.Column("occasion", sa.String, primary_key=True),
        *_needed(sa.String, "data", "basis"),
        *_needed(sa.Double, "risk"),
        *_optional(sa.Boolean, "alert"),
        *_needed(sa.Boolean, "shown"),
        *_optional(sa.String, "changeable_reasons", "fixed_reasons"),
    )
    _numbered(
        "tower_alerts",
        *_needed(sa.String, "surgery_id", "kind", "subject", "reason"),
        *_optional(sa.Integer, "model"),
        *_needed(sa.Boolean, "shown"),
        *_needed(sa.BigInteger, "raised"),
        *_optional(sa.BigInteger, "ended", "acknowledged"),
        *_optional(sa.String, "acknowledged_by", "note"),
        sa.UniqueConstraint("surgery_id", "kind", "subject"),
    )
