"""The second storage format. Sealed values are moved as they are, so this needs no key."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    _move_voiceprints_to_a_table()
    _restart_changes()


def _move_voiceprints_to_a_table() -> None:
    """One row for each speaker and model."""
    op.create_table(
        "voiceprints",
        sa.Column(
            "speaker_serial", sa.BigInteger, sa.ForeignKey("speakers.serial"), primary_key=True
        ),
        sa.Column("graph_id", sa.Text, sa.ForeignKey("models.graph_id"), primary_key=True),
        sa.Column("voiceprint", sa.LargeBinary, nullable=False),
    )
    op.execute("INSERT INTO voiceprints SELECT serial, graph_id, voiceprint FROM speakers, state")
    # Merely dropping the column would leave voiceprints in the table's pages, on both databases.
    if op.get_bind().dialect.name == "postgresql":
        op.alter_column("speakers", "voiceprint", type_=sa.LargeBinary, postgresql_using="''")
        op.drop_column("speakers", "voiceprint")
        return
    op.execute("PRAGMA defer_foreign_keys=ON")
    op.execute(
        "CREATE TABLE moved AS SELECT id, serial, created_at, updated_at, recordings FROM speakers"
    )
    op.drop_table("speakers")
    op.create_table(
        "speakers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("serial", sa.BigInteger, nullable=False, unique=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("recordings", sa.Integer, nullable=False),
    )
    op.execute("INSERT INTO speakers SELECT * FROM moved")
    op.drop_table("moved")


def _restart_changes() -> None:
    """A change can name many speakers."""
    op.drop_table("changes")
    op.create_table(
        "changes",
        sa.Column(
            "revision",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("speaker_serials", sa.JSON, nullable=False),
    )
    # A process of the last release that still runs must try to catch up, and so stop answering.
    op.execute(f"UPDATE state SET revision = revision + 1, stamp = '{secrets.token_hex(8)}'")
    op.execute("INSERT INTO changes SELECT revision, stamp, '[]' FROM state")
