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
from tembr.store import reader, schema
from tests.support.speakers import contents, erase, fill, random_speaker, searched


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


def size(store, customers):
    return len(customers.current(store.state()))


def test_search_equals_scoring_each_speaker_through_growth_and_deletion(
    open_store, mirrors, database, model
):
    store = open_store(**database)
    (rosters, customers), alive = mirrors(store), []
    for seed in range(3):
        alive += fill(store, 120, model.embedding_size, seed)
        customers.catch_up()
        for speaker in alive[::7]:
            erase(store, speaker)
        del alive[::7]
    probe = alive[5].voiceprint
    expected = sorted((-model.score(probe, each.voiceprint), each.id) for each in alive)
    for count in (3, 50):
        found = searched(rosters, customers, probe, count)[:count]
        assert [(-each.score, each.speaker_id) for each in found] == expected[:count]
    assert size(store, customers) == len(alive)


def test_catching_up_reads_only_what_changed(open_store, mirrors, database, model, monkeypatch):
    store = open_store(**database)
    speakers = fill(store, 50, model.embedding_size)
    (_, customers), read, parse = mirrors(open_store(**database)), [], reader.voiceprint_from_bytes
    customers.catch_up()
    fill(store, 2, model.embedding_size, seed=1)
    erase(store, speakers[0])
    monkeypatch.setattr(reader, "voiceprint_from_bytes", lambda blob: read.append(1) or parse(blob))
    assert (size(store, customers), size(store, customers), len(read)) == (51, 51, 2)


def test_a_later_writer_cannot_commit_before_an_earlier_one(open_store, mirrors, database, model):
    slow, quick, numbers = open_store(**database), open_store(**database), model.embedding_size
    (_, customers), overtaker = (
        mirrors(quick),
        threading.Thread(target=fill, args=(quick, 1, numbers)),
    )
    with slow.writing() as writer:
        writer.put(*random_speaker("slow", np.random.default_rng(9), numbers))
        overtaker.start()
        overtaker.join(0.5)
        assert size(quick, customers) == 0
    overtaker.join()
    assert size(quick, customers) == 2


def test_a_database_that_was_rolled_back_and_moved_on_is_read_again(
    open_store, mirrors, tmp_path, model
):
    store, path = open_store(data_dir=tmp_path), tmp_path / "tembr.db"
    rosters, customers = mirrors(store)
    subprocess.run(["cp", path, tmp_path / "earlier"], check=True)
    [lost] = fill(store, 1, model.embedding_size)
    assert size(store, customers) == 1
    with (
        closing(sqlite3.connect(tmp_path / "earlier")) as earlier,
        closing(sqlite3.connect(path)) as live,
    ):
        earlier.backup(live)
    kept = fill(open_store(data_dir=tmp_path), 3, model.embedding_size, seed=1)
    found = searched(rosters, customers, lost.voiceprint)
    assert sorted(each.speaker_id for each in found) == [each.id for each in kept]
    assert size(store, customers) == 3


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
