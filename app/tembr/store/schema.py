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
    sa.Column("graph_id", sa.Text),
    sa.Column("model_fingerprint", sa.Text),
    sa.Column("key_check", sa.Text, nullable=False),
    sa.Column("hash_secret", sa.LargeBinary, nullable=False),
)

models = sa.Table(
    "models",
    metadata,
    sa.Column("graph_id", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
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
    sa.Column("graph_id", sa.Text, sa.ForeignKey("models.graph_id"), primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("features", sa.LargeBinary, nullable=False),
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

# Every column that is sealed under its row's speaker. A change of key goes through these.
SEALED = (voiceprints.c.voiceprint, recordings.c.features)
