import random
import subprocess
import sys

import pytest

from tembr.core.errors import TembrError
from tests.support.calls import enrol, enrol_two, who
from tests.support.programs import bytes_under, environment, tembr
from tests.support.speakers import contents, erase, fill

OLD, NEW = "o" * 32, "n" * 32


def traces(stored):
    """Pieces from along a speaker's records, as `contents` gives them."""
    embedding, recordings = stored
    numbers = [embedding, *(each.partition(b"\n")[2] for each in recordings)]
    return [blob[start : start + 16] for blob in numbers for start in range(0, len(blob) - 16, 300)]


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


def test_no_byte_remains_when_deletions_reshape_a_busy_database(open_store, tmp_path):
    store, rng, alive, gone = open_store(data_dir=tmp_path), random.Random(0), [], {}
    for seed in range(4):
        alive += fill(store, 100, 192, seed)
        stored = contents(store)
        rng.shuffle(alive)
        for _ in range(80):
            erase(store, speaker := alive.pop())
            gone[speaker.id] = [speaker.id.encode(), *traces(stored[speaker.id])[::3]]
    remaining = bytes_under(tmp_path)
    assert [
        name for name, pieces in gone.items() if any(piece in remaining for piece in pieces)
    ] == []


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


KILLED_HALFWAY = """
import itertools, os
from tembr.cli.main import run
from tembr.store.cipher import Cipher
seal, calls = Cipher.seal, itertools.count()
Cipher.seal = lambda *arguments: seal(*arguments) if next(calls) < 1400 else os.kill(os.getpid(), 9)
run()
"""


def test_encrypting_and_rotating_keep_everything_and_survive_a_kill(open_store, database, tmp_path):
    running = open_store(**database)
    fill(running, 600, 192)
    before = contents(running)
    for old, new in ((None, OLD), (OLD, NEW)):
        settings = {**database, "encryption_key": new, "old_encryption_key": old or ""}
        killed = subprocess.run(
            [sys.executable, "-c", KILLED_HALFWAY, "encrypt"], env=environment(**settings)
        )
        assert killed.returncode == -9
        assert contents(open_store(**database, encryption_key=old)) == before
        assert tembr("encrypt", **settings).stdout.startswith("Encrypted 600 speakers")
        assert contents(open_store(**database, encryption_key=new)) == before
    assert b"snr_db" not in bytes_under(tmp_path)
    with pytest.raises(TembrError, match="is encrypted"):
        fill(running, 1, 192, seed=1)


def test_a_folder_that_others_use_keeps_its_mode(start, tmp_path):
    (tmp_path / "theirs").touch()
    tmp_path.chmod(0o755)
    start(data_dir=tmp_path)
    modes = [path.stat().st_mode & 0o777 for path in (tmp_path, tmp_path / "tembr.db")]
    assert modes == [0o755, 0o600]
