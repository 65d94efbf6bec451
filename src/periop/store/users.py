"""Users, what they sign in with, and their failed attempts. No secret is kept in a form that can be used."""

import sqlalchemy as sa

from periop.store.catalogue import metadata

users = sa.Table(
    "users",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("role", sa.String, nullable=False),
    sa.Column("password", sa.String),  # Argon2id; empty for the demonstration's user, who has only a link
    sa.Column("must_change", sa.Boolean, nullable=False),
    sa.Column("active", sa.Boolean, nullable=False),
    sa.Column("created", sa.String, nullable=False),
)

credentials = sa.Table(
    "credentials",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("digest", sa.String, nullable=False, unique=True),  # SHA-256 of 256 random bits
    sa.Column("kind", sa.String, nullable=False),  # "session", "token" or "link"
    sa.Column("user", sa.String, sa.ForeignKey("users.name"), nullable=False),
    sa.Column("label", sa.String, nullable=False),
    sa.Column("created", sa.String, nullable=False),
    sa.Column("used", sa.String),
    sa.Column("expires", sa.String, nullable=False),
    sqlite_autoincrement=True,
)

failures = sa.Table(
    "login_failures",
    metadata,
    sa.Column("subject", sa.String, primary_key=True),  # the opaque key of a name or an address
    sa.Column("count", sa.Integer, nullable=False),
    sa.Column("last", sa.String, nullable=False),
)
