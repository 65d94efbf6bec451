"""Months of infection rates as they were reported."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_table(
        "frozen_months",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("created", sa.String, nullable=False),
        sa.Column("by", sa.String),
        sa.Column("definition", sa.String, nullable=False),
        sa.Column("month", sa.String, nullable=False),
        sa.Column("totals", sa.JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "frozen_cases",
        sa.Column("freezing", sa.Integer, sa.ForeignKey("frozen_months.id"), primary_key=True),
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("facts", sa.String, nullable=False),
    )
