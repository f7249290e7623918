"""The second storage format. Sealed values are moved as they are, so this needs no key."""

import secrets
import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_KEPT = "id, serial, created_at, updated_at, recordings"


def upgrade() -> None:
    op.add_column("state", sa.Column("former_models", sa.Text, nullable=False, server_default="{}"))
    _move_voiceprints_to_a_table()
    if op.get_bind().dialect.name == "postgresql":
        _alter_speakers()
    else:
        _rebuild_speakers()
    op.create_index("ix_speakers_kind", "speakers", ["kind", "id"])
    op.create_index("ix_speakers_graph_id", "speakers", ["graph_id", "kind", "serial"])
    _restart_changes()
    _create_journals()
    _create_sessions()
    _create_opt_outs()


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


def _new_speaker_columns() -> list[tuple[sa.Column[Any], object]]:
    """Each with its value for those who are enrolled already."""
    graph_id = op.get_bind().exec_driver_sql("SELECT graph_id FROM state").scalar()
    return [
        (sa.Column("kind", sa.Text, nullable=False), "customer"),
        (sa.Column("graph_id", sa.Text, nullable=False), graph_id or ""),
        (sa.Column("consent_reference", sa.LargeBinary), None),
        (sa.Column("failures", sa.Integer, nullable=False), 0),
        (sa.Column("lockouts", sa.Integer, nullable=False), 0),
        (sa.Column("locked_until", sa.Double, nullable=False), 0),
        (sa.Column("matched_at", sa.Double), None),
        # Format 1 kept no matches, so nobody is known to have been idle before now.
        (sa.Column("idle_since", sa.Double, nullable=False), time.time()),
        (sa.Column("written_in", sa.BigInteger, nullable=False), 0),
    ]


def _alter_speakers() -> None:
    # Merely dropping the column would leave the voiceprints in the table's pages.
    op.alter_column("speakers", "voiceprint", type_=sa.LargeBinary, postgresql_using="''")
    op.drop_column("speakers", "voiceprint")
    for column, value in _new_speaker_columns():
        default = None if value is None else str(value)
        filled = sa.Column(
            column.name, column.type, nullable=column.nullable, server_default=default
        )
        op.add_column("speakers", filled)
        op.alter_column("speakers", column.name, server_default=None)


def _rebuild_speakers() -> None:
    """SQLite would keep a dropped column's values in its pages too."""
    new = _new_speaker_columns()
    op.execute("PRAGMA defer_foreign_keys=ON")
    op.execute(f"CREATE TABLE moved AS SELECT {_KEPT} FROM speakers")
    op.drop_table("speakers")
    op.create_table(
        "speakers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("serial", sa.BigInteger, nullable=False, unique=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("recordings", sa.Integer, nullable=False),
        *(column for column, _ in new),
    )
    op.get_bind().exec_driver_sql(
        f"INSERT INTO speakers SELECT {_KEPT}{', ?' * len(new)} FROM moved",
        tuple(value for _, value in new),
    )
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


def _create_journals() -> None:
    for name in ("events", "fingerprints", "logins", "answers"):
        owner = sa.ForeignKey("speakers.serial", ondelete="CASCADE")
        op.create_table(
            name,
            sa.Column("speaker_serial", sa.BigInteger, owner, primary_key=True),
            sa.Column("moment_ns", sa.BigInteger, primary_key=True, autoincrement=False),
            sa.Column("content", sa.LargeBinary, nullable=False),
            *([sa.Column("request_key", sa.Text, nullable=False)] if name == "answers" else []),
        )
    op.create_index("ix_events_moment_ns", "events", ["moment_ns"])
    op.create_index("ix_answers_request_key", "answers", ["request_key"])


def _create_sessions() -> None:
    op.create_table(
        "sessions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("ticket_hash", sa.Text, index=True),
        sa.Column("speaker_hash", sa.Text, index=True),
        sa.Column("is_final", sa.Boolean, nullable=False),
        sa.Column("ends_at", sa.Double, nullable=False),
        sa.Column("content", sa.LargeBinary),
    )


def _create_opt_outs() -> None:
    op.create_table(
        "opt_outs",
        sa.Column("speaker_hash", sa.Text, primary_key=True),
        sa.Column("is_barred", sa.Boolean, nullable=False),
        sa.Column("changed_at", sa.Double, nullable=False),
    )
    op.create_table(
        "other_secrets",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("secret", sa.LargeBinary, nullable=False),
    )
