from contextlib import closing

import pytest
import sqlalchemy as sa

from tembr.core.errors import TembrError
from tembr.settings import Settings
from tembr.store import rekey, schema
from tembr.store.cipher import Cipher
from tembr.store.store import Store, database_of
from tests.support.calls import ask, enrol, enrol_two, refusal, who
from tests.support.programs import bytes_under, killed_at, tembr
from tests.support.speakers import contents, erase, fill, traces

OLD, NEW = "o" * 32, "n" * 32


def change_key(settings, old, new, between_batches=lambda: None):
    cipher = Cipher(new)
    database = database_of(Settings(**settings), create=False)
    with closing(Store(database, cipher, Cipher(old))) as store:
        store.tidy = between_batches  # it is called after each commit, with no lock held
        return rekey.rekey(store, cipher)


def sealed_values(store):
    with store.database.reading() as connection:
        return [
            value
            for column in (*schema.SEALED, schema.state.c.hash_secret)
            for value in connection.scalars(sa.select(column).where(column.is_not(None)))
        ]


def test_every_binary_column_is_rekeyed_or_known_to_hold_no_voice():
    binary = {
        str(column)
        for table in schema.metadata.tables.values()
        for column in table.columns
        if isinstance(column.type, sa.LargeBinary)
    }
    assert binary - set(map(str, schema.SEALED)) == {"state.hash_secret", "models.content"}


def test_after_each_commit_one_key_opens_everything(open_store, database, monkeypatch):
    """So a kill, which leaves the database as some commit left it, loses nothing."""
    monkeypatch.setattr(rekey, "_BATCH_ROWS", 7)
    fill(open_store(**database), 10, 192)
    before = contents(open_store(**database))
    for old, new in ((None, OLD), (OLD, NEW)):
        watcher = open_store(**database, encryption_key=old, next_encryption_key=new)
        old_values, seen = sealed_values(watcher), []
        change_key(database, old, new, lambda: seen.append(contents(watcher) == before))  # noqa: B023
        assert (len(seen) > 12, all(seen)) == (True, True)
        remaining = b"".join(sealed_values(watcher))
        assert not any(value[-16:] in remaining for value in old_values)
    assert contents(open_store(**database, encryption_key=NEW)) == before


def test_writes_between_the_batches_are_kept_and_erasures_hold(open_store, database, monkeypatch):
    monkeypatch.setattr(rekey, "_BATCH_ROWS", 7)
    live = open_store(**database, encryption_key=OLD, next_encryption_key=NEW)
    alive, seeds, expected = fill(live, 20, 192), iter(range(1, 99)), {}

    def write():
        erase(live, alive.pop(0))
        alive.extend(fill(live, 1, 192, next(seeds)))
        expected["contents"] = contents(live)

    change_key(database, OLD, NEW, write)
    assert contents(open_store(**database, encryption_key=NEW)) == expected["contents"]
    assert set(expected["contents"]) == {speaker.id for speaker in alive}


def test_a_killed_command_is_finished_by_running_it_again(
    open_store, start, tmp_path, caplog, model
):
    settings = {"data_dir": tmp_path / "data", "encryption_key": NEW}
    plain = open_store(data_dir=tmp_path / "data")
    fill(plain, 600, model.embedding_size)
    before, batch = contents(plain), "tembr.store.store:Store.writing_batch"
    killed_at(batch, 4, "encrypt", **settings)
    assert contents(plain) == before
    killed_at(batch, 4, "encrypt", **settings)
    assert contents(start(**settings).app.state.service.store) == before
    assert "`tembr encrypt` has not finished" in caplog.text
    assert tembr("encrypt", **settings).stdout.startswith("Encrypted 600 speakers")
    assert not rekey.is_unfinished(open_store(**settings))
    remaining = bytes_under(tmp_path)
    pieces = [b"snr_db", *(traces(stored)[0] for stored in list(before.values())[::3])]
    assert not any(piece in remaining for piece in pieces)
    with pytest.raises(TembrError, match="is encrypted"):
        fill(plain, 1, 192, seed=1)


def test_a_replica_that_has_the_next_key_goes_on_answering(start, database):
    prepared, unprepared = start(**database, next_encryption_key=NEW), start(**database)
    enrol_two(unprepared)
    change_key(database, None, NEW)
    assert enrol(prepared, "cori", "cori-1", "cori-2").status_code == 201
    assert [who(prepared, "john-3"), who(prepared, "cori-3")] == ["john", "cori"]
    assert refusal(ask(unprepared, "/identify", "john-3")) == (503, "storage_unavailable")


def test_a_large_table_of_postgres_is_named_and_not_locked(open_store, postgres, monkeypatch):
    settings = {"database_url": postgres.new_database()}
    fill(open_store(**settings), 100, 192)
    monkeypatch.setattr("tembr.store.postgres._MOST_REWRITTEN_BYTES", 400_000)
    assert change_key(settings, None, NEW) == (100, ["voiceprints", "recordings"])
