"""The markers of erased patients."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_table("erased", sa.Column("marker", sa.String, primary_key=True))
