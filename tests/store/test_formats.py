"""What earlier releases stored opens whole."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from tembr.core.errors import TembrError
from tembr.settings import Settings
from tembr.store import migrations
from tembr.store.backup import restore
from tembr.store.cipher import Cipher
from tembr.store.store import database_of
from tests.support.calls import enrol, listed, refusal, verify, who
from tests.support.programs import bytes_under
from tests.support.sounds import ROOT

KEY = "k" * 32
TABLES = ("state", "models", "speakers", "recordings", "changes", "erasures")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A database of john and ljspeech, as release 0.1.0 wrote it."""
    path = tmp_path_factory.mktemp("format-1") / "tembr.db"
    path.write_bytes(gzip.decompress((ROOT / "tests/data/format-1.db.gz").read_bytes()))
    return path


def rows_of(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.row_factory = sqlite3.Row
        return {
            table: [dict(row) for row in connection.execute(f"SELECT * FROM {table}")]
            for table in TABLES
        }


def write_format_1(released, key, **settings):
    """The same rows in another database, sealed as that release sealed them."""
    rows, cipher = rows_of(released), Cipher(key)
    ids = {speaker["serial"]: speaker["id"] for speaker in rows["speakers"]}
    [state] = rows["state"]
    state.update(key_check=cipher.check, hash_secret=cipher.seal(state["hash_secret"], ""))
    for speaker in rows["speakers"]:
        speaker["voiceprint"] = cipher.seal(speaker["voiceprint"], speaker["id"])
    for each in rows["recordings"]:
        each["features"] = cipher.seal(each["features"], ids[each["speaker_serial"]])
    database = database_of(Settings(**settings), create=True)
    with closing(database), database.writing() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, "1")
        for table in TABLES:
            for row in rows[table]:
                values = ", ".join(f":{name}" for name in row)
                insert = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({values})"
                connection.execute(sa.text(insert), row)


def assert_whole(client, released):
    rows = rows_of(released)
    with client.app.state.service.store.reading() as reader:
        assert reader.state.hash_secret == rows["state"][0]["hash_secret"]
        assert reader.model_file().content == rows["models"][0]["content"]
        for row in rows["speakers"]:
            speaker = reader.speaker(row["id"])
            assert (speaker.serial, speaker.created_at) == (row["serial"], row["created_at"])
            assert speaker.voiceprint.embedding.tobytes() in row["voiceprint"]
            assert len(reader.recordings(speaker)) == speaker.recordings == row["recordings"]
    assert listed(client) == ["john", "ljspeech"]
    assert [who(client, f"{name}-3") for name in ("john", "cori")] == ["john", None]


def test_a_database_of_format_1_identifies_and_erases(start, released, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/tembr.db").write_bytes(released.read_bytes())
    client = start()
    assert_whole(client, released)
    assert who(client, "ljspeech-3", method="spectrum") == "ljspeech"
    assert enrol(client, "john", "john-3", mode="add").json()["recording_count"] == 3
    [voiceprint] = (
        row["voiceprint"] for row in rows_of(released)["speakers"] if row["id"] == "ljspeech"
    )
    assert voiceprint in bytes_under(tmp_path)
    assert client.delete("/speakers/ljspeech").status_code == 204
    remaining = bytes_under(tmp_path)
    assert not any(voiceprint[at : at + 16] in remaining for at in range(24, 700, 50))


@pytest.mark.parametrize("key", [None, KEY])
def test_format_1_is_migrated_in_place(start, released, database, key):
    write_format_1(released, key, **database)
    assert_whole(start(**database, encryption_key=key), released)


@pytest.mark.parametrize("key", [None, KEY])
def test_a_backup_of_format_1_is_restored_and_left_as_it_is(
    start, released, database, tmp_path, key
):
    write_format_1(released, key, data_dir=tmp_path / "old")
    before = bytes_under(tmp_path / "old")
    restore(tmp_path / "old/tembr.db", Settings(**database, encryption_key=key))
    assert_whole(start(**database, encryption_key=key), released)
    assert bytes_under(tmp_path / "old") == before


def test_a_wrong_key_leaves_the_format_as_it_was(open_store, released, database):
    write_format_1(released, KEY, **database)
    with pytest.raises(TembrError, match="is encrypted"):
        open_store(**database)
    opened = database_of(Settings(**database), create=False)
    with closing(opened), opened.reading() as connection:
        assert connection.exec_driver_sql("SELECT * FROM alembic_version").scalar() == "1"


def test_a_database_of_format_2_keeps_its_kinds_guards_and_history(start, tmp_path):
    (tmp_path / "data").mkdir()
    stored = gzip.decompress((ROOT / "tests/data/format-2.db.gz").read_bytes())
    (tmp_path / "data/tembr.db").write_bytes(stored)
    client = start(encryption_key=KEY, history_days=36_500)
    events = client.get("/events?speaker_id=john").json()["events"]
    assert [each["reason"] for each in events] == ["watchlist", None, None]
    john = client.get("/speakers/john").json()
    assert (john["consent_reference"], john["failed_attempts"]) == ("consent-1", 1)
    takes = ("john-1", "john-2", "cori-2", "ljspeech-3", "john-3")
    reasons = ["replayed", "replayed", "too_little_speech", "watchlist", "match"]
    assert [verify(client, "john", take) for take in takes] == reasons
    assert refusal(enrol(client, "gone", "john-3")) == (409, "opted_out")
