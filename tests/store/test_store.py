import sqlite3
import subprocess
import threading
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tembr.core.errors import TembrError
from tembr.service.mirror import Mirror
from tembr.store import schema, transaction
from tests.support.speakers import contents, erase, fill, random_speaker


def test_migrations_give_the_schema_that_the_code_uses(open_store, database):
    with open_store(**database).database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_database_from_a_later_release_is_refused(open_store, database):
    with open_store(**database).database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(TembrError, match="later release"):
        open_store(**database)


def test_a_speaker_comes_back_as_stored_and_a_failed_write_leaves_nothing(open_store, database):
    store, rng = open_store(**database), np.random.default_rng(0)
    speaker, recordings = random_speaker("a", rng, 8)

    def fail_halfway():
        with store.writing() as writer:
            writer.put(*random_speaker("b", rng, 8))
            raise KeyboardInterrupt

    with store.writing() as writer:
        writer.put(speaker, recordings)
    with pytest.raises(KeyboardInterrupt):
        fail_halfway()
    expected = speaker.voiceprint.embedding.tobytes(), [each.to_bytes() for each in recordings]
    assert contents(open_store(**database)) == {"a": expected}


def test_search_equals_scoring_each_speaker_through_growth_and_deletion(
    open_store, database, model
):
    store = open_store(**database)
    mirror, alive = Mirror(store), []
    for seed in range(3):
        alive += fill(store, 120, model.embedding_size, seed)
        mirror.current()
        for speaker in alive[::7]:
            erase(store, speaker)
        del alive[::7]
    probe = alive[5].voiceprint
    expected = sorted(
        ((model.score(probe, each.voiceprint), each.id) for each in alive), reverse=True
    )
    for count in (3, 50):
        found = mirror.current()[0].search(probe, count, None, 0.01)
        assert [(each.score, each.speaker_id) for each in found.candidates] == expected[:count]
    assert len(mirror.current()[0]) == len(alive)


def test_catching_up_reads_only_what_changed(open_store, database, model, monkeypatch):
    store = open_store(**database)
    speakers = fill(store, 50, model.embedding_size)
    mirror, read, parse = Mirror(open_store(**database)), [], transaction.voiceprint_from_bytes
    fill(store, 2, model.embedding_size, seed=1)
    erase(store, speakers[0])
    monkeypatch.setattr(
        transaction, "voiceprint_from_bytes", lambda blob: read.append(1) or parse(blob)
    )
    assert (len(mirror.current()[0]), len(mirror.current()[0]), len(read)) == (51, 51, 2)


def test_a_later_writer_cannot_commit_before_an_earlier_one(open_store, database, model):
    slow, quick, size = open_store(**database), open_store(**database), model.embedding_size
    mirror, overtaker = Mirror(quick), threading.Thread(target=fill, args=(quick, 1, size))
    with slow.writing() as writer:
        writer.put(*random_speaker("slow", np.random.default_rng(9), size))
        overtaker.start()
        overtaker.join(0.5)
        assert len(mirror.current()[0]) == 0
    overtaker.join()
    assert len(mirror.current()[0]) == 2


def test_a_database_that_was_rolled_back_and_moved_on_is_read_again(open_store, tmp_path, model):
    store, path = open_store(data_dir=tmp_path), tmp_path / "tembr.db"
    mirror = Mirror(store)
    subprocess.run(["cp", path, tmp_path / "earlier"], check=True)
    [lost] = fill(store, 1, model.embedding_size)
    assert mirror.current()[0].is_ready(lost.id)
    with (
        closing(sqlite3.connect(tmp_path / "earlier")) as earlier,
        closing(sqlite3.connect(path)) as live,
    ):
        earlier.backup(live)
    kept = fill(open_store(data_dir=tmp_path), 3, model.embedding_size, seed=1)
    assert len(mirror.current()[0]) == 3
    assert all(mirror.current()[0].is_ready(speaker.id) for speaker in kept)


def test_a_sealed_record_moved_to_another_speaker_does_not_open(open_store, database):
    store = open_store(**database, encryption_key="k" * 32)
    thief, victim = fill(store, 2, 8)
    with store.database.writing() as connection:
        sealed = connection.scalar(
            sa.select(schema.voiceprints.c.voiceprint).filter_by(speaker_serial=thief.serial)
        )
        connection.execute(
            sa.update(schema.voiceprints).filter_by(speaker_serial=victim.serial),
            {"voiceprint": sealed},
        )
    with pytest.raises(TembrError, match="moved to another speaker"):
        contents(store)
