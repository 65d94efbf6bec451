"""What a feed keeps besides rows: which messages it has stored, what it remembers, and what went wrong."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from periop.store.catalogue import metadata
from periop.store.instants import Instant

digests = sa.Table(
    "feed_digests",
    metadata,
    sa.Column("digest", sa.String, primary_key=True),
    sa.Column("received", Instant, nullable=False),
)
memory = sa.Table(
    "feed_memory",
    metadata,
    sa.Column("patient_id", sa.String, primary_key=True),
    sa.Column("known", sa.JSON, nullable=False),
)
messages = sa.Table(
    "feed_messages",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("received", Instant, nullable=False),
    *(sa.Column(name, sa.String, nullable=False) for name in ("sender", "kind", "code", "reason")),
    sa.Column("patient_id", sa.String),
    sa.Column("message", sa.Text, nullable=False),
)

RESENT_WITHIN = timedelta(days=90)
KEPT_MESSAGES = 10_000
"""Of each acknowledgement code."""
KEPT_CHARACTERS = 2**18

_HAS = sa.select(digests.c.digest).where(digests.c.digest == sa.bindparam("digest"))
_KNOWN = sa.select(memory.c.known).where(memory.c.patient_id == sa.bindparam("patient_id"))


def has_stored(connection: sa.Connection, digest: str) -> bool:
    return connection.scalar(_HAS, {"digest": digest}) is not None


def known(connection: sa.Connection, patient_id: str) -> dict[str, Any]:
    return connection.scalar(_KNOWN, {"patient_id": patient_id}) or {}


def remember(connection: sa.Connection, patients: Mapping[str, Any]) -> None:
    if patients:
        rows = [{"whose": patient_id, "known": held} for patient_id, held in patients.items()]
        connection.execute(memory.delete().where(memory.c.patient_id == sa.bindparam("whose")), rows)
        connection.execute(memory.insert().values(patient_id=sa.bindparam("whose")), rows)


def add(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)


def last_received(connection: sa.Connection) -> datetime | None:
    return connection.scalar(sa.select(sa.func.max(digests.c.received)))


def prune(connection: sa.Connection, now: datetime) -> None:
    connection.execute(digests.delete().where(digests.c.received < now - RESENT_WITHIN))
    for code in connection.scalars(sa.select(messages.c.code).distinct()).all():
        newest = sa.select(messages.c.id).where(messages.c.code == code).order_by(messages.c.id.desc())
        if last := connection.scalar(newest.offset(KEPT_MESSAGES).limit(1)):
            connection.execute(messages.delete().where(messages.c.code == code, messages.c.id <= last))
