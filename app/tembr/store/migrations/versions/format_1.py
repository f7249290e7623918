"""The first storage format."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("graph_id", sa.Text),
        sa.Column("model_fingerprint", sa.Text),
        sa.Column("key_check", sa.Text, nullable=False),
        sa.Column("hash_secret", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "models",
        sa.Column("graph_id", sa.Text, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "speakers",
        sa.Column(
            "id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), primary_key=True
        ),
        sa.Column("serial", sa.BigInteger, nullable=False, unique=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("recordings", sa.Integer, nullable=False),
        sa.Column("voiceprint", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "recordings",
        sa.Column(
            "speaker_serial", sa.BigInteger, sa.ForeignKey("speakers.serial"), primary_key=True
        ),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("graph_id", sa.Text, sa.ForeignKey("models.graph_id"), primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("features", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "changes",
        sa.Column(
            "revision",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("speaker_serial", sa.BigInteger),
    )
    op.create_table(
        "erasures",
        sa.Column("speaker_serial", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("speaker_hash", sa.Text, nullable=False, index=True),
        sa.Column("erased_at", sa.Double, nullable=False),
    )
