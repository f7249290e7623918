import random
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tembr.core.errors import TembrError
from tests.support.calls import enrol, enrol_two, listed, refusal, who
from tests.support.programs import bytes_under, killed_at
from tests.support.speakers import contents, erase, fill, traces

OLD, NEW = "o" * 32, "n" * 32


def test_the_data_directory_is_private(start, tmp_path):
    (tmp_path / "data").mkdir(0o755)
    client = start()
    enrol_two(client)
    client.get("/models")
    paths = [tmp_path / "data", *(tmp_path / "data").rglob("*")]
    assert len(paths) == 7
    assert all(path.stat().st_mode & 0o077 == 0 for path in paths)


def test_deletion_leaves_no_byte_of_the_speaker(client, tmp_path):
    enrol_two(client)
    enrol(client, "customer-77", "cori-1")
    store = client.app.state.service.store
    pieces = traces(contents(store)["customer-77"])
    enrol(client, "customer-77", "cori-2", mode="replace")
    pieces += traces(contents(store)["customer-77"])
    client.get("/models")
    classifiers = [path.read_bytes()[1000:1032] for path in (tmp_path / "data/models").iterdir()]
    assert all(
        piece in bytes_under(tmp_path) for piece in (b"customer-77", pieces[-1], *classifiers)
    )
    client.delete("/speakers/customer-77")
    remaining = bytes_under(tmp_path)
    assert not any(piece in remaining for piece in (b"customer-77", *pieces, *classifiers))


def test_no_voice_remains_when_deletions_reshape_a_busy_database(open_store, tmp_path):
    """An id may, as docs/stored-data.md says."""
    store, rng, alive, gone = open_store(data_dir=tmp_path), random.Random(0), [], {}
    for seed in range(4):
        alive += fill(store, 100, 192, seed)
        stored = contents(store)
        rng.shuffle(alive)
        for _ in range(80):
            erase(store, speaker := alive.pop())
            gone[speaker.id] = traces(stored[speaker.id])[::6]
    remaining = bytes_under(tmp_path)
    assert [
        name for name, pieces in gone.items() if any(piece in remaining for piece in pieces)
    ] == []


def test_deletion_is_not_acknowledged_while_a_reader_keeps_the_bytes(client, tmp_path):
    enrol_two(client)
    pieces = traces(contents(client.app.state.service.store)["john"])
    with closing(sqlite3.connect(tmp_path / "data/tembr.db", isolation_level=None)) as outsider:
        outsider.execute("BEGIN").execute("SELECT * FROM speakers").fetchone()
        assert enrol(client, "cori", "cori-1", "cori-2").status_code == 201
        assert refusal(client.delete("/speakers/john")) == (503, "storage_unavailable")
        assert (who(client, "john-3"), who(client, "cori-3")) == (None, "cori")
        assert refusal(client.delete("/speakers/nobody")) == (404, "unknown_speaker")
        assert pieces[0] in bytes_under(tmp_path)
    assert refusal(client.delete("/speakers/john")) == (404, "unknown_speaker")
    remaining = bytes_under(tmp_path)
    assert not any(piece in remaining for piece in pieces)


ERASING = """
from tembr.settings import Settings
from tembr.store.store import Store
from tembr.store.reader import Erasure
store = Store.from_settings(Settings(), create=False)
with store.writing() as writer:
    writer.erase(Erasure(writer.page()[0].serial, "", 0))
"""


def test_a_start_finishes_an_erasure_that_a_kill_cut_short(open_store, start, tmp_path, model):
    store = open_store(data_dir=tmp_path / "data")
    gone, kept = fill(store, 2, model.embedding_size)
    pieces = traces(contents(store)[gone.id])
    store.close()
    killed_at("tembr.store.store:Store.tidy", 2, script=ERASING, data_dir=tmp_path / "data")
    assert pieces[0] in bytes_under(tmp_path)
    assert listed(start()) == [kept.id]
    remaining = bytes_under(tmp_path)
    assert not any(piece in remaining for piece in pieces)


def test_the_file_alone_holds_every_acknowledged_enrolment(start, tmp_path):
    enrol_two(start())
    (tmp_path / "copy").mkdir()
    subprocess.run(["cp", tmp_path / "data/tembr.db", tmp_path / "copy"], check=True)
    assert listed(start(data_dir=tmp_path / "copy")) == ["john", "ljspeech"]


def test_encryption_hides_the_voices_and_writes_no_classifier_files(start, tmp_path):
    client = start(encryption_key=NEW)
    enrol_two(client)
    assert who(start(encryption_key=NEW), "john-3", method="spectrum") == "john"
    stored = bytes_under(tmp_path)
    pieces = [b"snr_db", *traces(contents(client.app.state.service.store)["john"])]
    assert not any(piece in stored for piece in pieces)
    assert not (tmp_path / "data/models").exists()


@pytest.mark.parametrize(("made_with", "given"), [(OLD, NEW), (OLD, None), (None, NEW)])
def test_a_wrong_or_missing_key_stops_the_start_and_changes_nothing(
    start, tmp_path, made_with, given
):
    enrol(start(encryption_key=made_with), "john", "john-1")
    before = bytes_under(tmp_path)
    with pytest.raises(TembrError, match="TEMBR_ENCRYPTION_KEY"):
        start(encryption_key=given)
    assert bytes_under(tmp_path) == before


def test_a_folder_that_others_use_keeps_its_mode(start, tmp_path):
    (tmp_path / "theirs").touch()
    tmp_path.chmod(0o755)
    start(data_dir=tmp_path)
    modes = [path.stat().st_mode & 0o777 for path in (tmp_path, tmp_path / "tembr.db")]
    assert modes == [0o755, 0o600]
