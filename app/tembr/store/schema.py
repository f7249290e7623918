"""The tables as the newest migration leaves them. A test compares the two."""

import sqlalchemy as sa

metadata = sa.MetaData()

# One row. Writers take turns, so revisions are committed in the order of their numbers.
state = sa.Table(
    "state",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    # Random for each revision: it tells a database that was rolled back from one that moved on.
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("graph_id", sa.Text),  # of the model that new speakers get
    sa.Column("model_fingerprint", sa.Text),
    sa.Column("key_check", sa.Text, nullable=False),
    sa.Column("hash_secret", sa.LargeBinary, nullable=False),
    # JSON: by graph id, the fingerprint of each other model that still judges a speaker.
    sa.Column("former_models", sa.Text, nullable=False, server_default="{}"),
)

models = sa.Table(
    "models",
    metadata,
    sa.Column("graph_id", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),  # empty once its last speaker has gone
)

speakers = sa.Table(
    "speakers",
    metadata,
    # Byte order, so that a page of speakers is the same on every database.
    sa.Column("id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), primary_key=True),
    # Random for each enrolment, so that logs of changes and erasures need not hold the id.
    sa.Column("serial", sa.BigInteger, nullable=False, unique=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("updated_at", sa.Double, nullable=False),
    sa.Column("recordings", sa.Integer, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("graph_id", sa.Text, nullable=False),  # of the model that judges them
    sa.Column("consent_reference", sa.LargeBinary),
    # These are `Standing`.
    sa.Column("idle_since", sa.Double, nullable=False),
    sa.Column("matched_at", sa.Double),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("lockouts", sa.Integer, nullable=False),
    sa.Column("locked_until", sa.Double, nullable=False),
    # The revision under which any of their rows was last written. A change of key needs it.
    sa.Column("written_in", sa.BigInteger, nullable=False),
    sa.Index("ix_speakers_kind", "kind", "id"),
    sa.Index("ix_speakers_graph_id", "graph_id", "kind", "serial"),
)

voiceprints = sa.Table(
    "voiceprints",
    metadata,
    sa.Column("speaker_serial", sa.BigInteger, sa.ForeignKey("speakers.serial"), primary_key=True),
    sa.Column("graph_id", sa.Text, sa.ForeignKey("models.graph_id"), primary_key=True),
    sa.Column("voiceprint", sa.LargeBinary, nullable=False),
)

recordings = sa.Table(
    "recordings",
    metadata,
    sa.Column("speaker_serial", sa.BigInteger, sa.ForeignKey("speakers.serial"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    # Features of format 1 do not name their model.
    sa.Column("graph_id", sa.Text, sa.ForeignKey("models.graph_id"), primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("features", sa.LargeBinary, nullable=False),
)


def _journal(name: str, *more: sa.Column[str] | sa.Index) -> sa.Table:
    """Entries that requests leave with a speaker, and that go when the speaker does."""
    owner = sa.ForeignKey("speakers.serial", ondelete="CASCADE")
    return sa.Table(
        name,
        metadata,
        sa.Column("speaker_serial", sa.BigInteger, owner, primary_key=True),
        sa.Column("moment_ns", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        *more,
    )


events = _journal("events", sa.Index("ix_events_moment_ns", "moment_ns"))
fingerprints = _journal("fingerprints")  # of the last verified recordings
logins = _journal("logins")  # recordings that may move the speaker to a new model
answers = _journal(
    "answers",  # kept for a retry
    sa.Column("request_key", sa.Text, nullable=False),
    sa.Index("ix_answers_request_key", "request_key"),
)

# The latest revisions, and whose rows each of them wrote or removed.
changes = sa.Table(
    "changes",
    metadata,
    sa.Column(
        "revision",
        sa.BigInteger().with_variant(sa.Integer, "sqlite"),
        primary_key=True,
        autoincrement=False,
    ),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("speaker_serials", sa.JSON, nullable=False),
)

erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("speaker_serial", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("speaker_hash", sa.Text, nullable=False, index=True),
    sa.Column("erased_at", sa.Double, nullable=False),
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("ticket_hash", sa.Text, index=True),  # until the ticket is used
    sa.Column("speaker_hash", sa.Text, index=True),  # of whom the call claims or has matched
    sa.Column("is_final", sa.Boolean, nullable=False),
    # When it ended, or will be given up unless it is heard from.
    sa.Column("ends_at", sa.Double, nullable=False),
    sa.Column("content", sa.LargeBinary),  # the request, then the latest event; null once erased
)

# One that was lifted stays too, so that an older backup cannot bar the id again.
opt_outs = sa.Table(
    "opt_outs",
    metadata,
    sa.Column("speaker_hash", sa.Text, primary_key=True),
    sa.Column("is_barred", sa.Boolean, nullable=False),
    sa.Column("changed_at", sa.Double, nullable=False),
)

# The hash secrets of other databases whose opt-outs were restored into this one.
other_secrets = sa.Table(
    "other_secrets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("secret", sa.LargeBinary, nullable=False),
)

# Every column that is sealed, under its row's speaker or else under its row's id. A change of key
# goes through these.
SEALED = (
    speakers.c.consent_reference,
    voiceprints.c.voiceprint,
    recordings.c.features,
    *(table.c.content for table in (events, fingerprints, logins, answers)),
    sessions.c.content,
    other_secrets.c.secret,
)
