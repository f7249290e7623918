"""Every wait for the database ends. Each test holds the cause in place until the refusal comes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psycopg
import pytest

from tembr.core.errors import TembrError
from tembr.settings import Settings
from tembr.store import schema
from tembr.store.backup import back_up, restore
from tests.support.calls import ask, closest, enrol, enrol_two, refusal, who
from tests.support.programs import tembr
from tests.support.speakers import contents, fill, random_speaker

UNAVAILABLE, MOMENT_SECONDS = (503, "storage_unavailable"), 0.1


def cause_of_failing(transaction):
    with pytest.raises(TembrError, match="cannot be reached") as failure, transaction:
        pass
    return failure.value.__notes__[0]


def test_writers_give_up_on_a_writer_and_readers_do_not_wait_for_it(open_store, database):
    store, other = open_store(**database), open_store(**database)
    fill(store, 3, 192)
    before = contents(store)
    with store.writing() as writer:
        # More than SQLite's cache, which with a rollback journal would lock readers out.
        writer.connection.execute(schema.models.update(), {"content": bytes(8_000_000)})
        assert "a turn to write" in cause_of_failing(store.writing(MOMENT_SECONDS))
        cause = cause_of_failing(other.writing(MOMENT_SECONDS))
        assert "locked" in cause or "timeout" in cause
        assert contents(store) == contents(other) == before
    fill(other, 1, 192, seed=1)


def test_a_long_reader_holds_up_neither_writers_nor_readers(open_store, database):
    store, other = open_store(**database), open_store(**database)
    with other.reading() as reader:
        fill(store, 3, 192)
        assert (len(contents(store)), reader.count()) == (3, 0)


def test_a_locked_table_ends_the_wait_on_the_server_too(open_store, postgres):
    store = open_store(database_url=(url := postgres.new_database()))
    with psycopg.connect(url) as outsider:
        outsider.execute("LOCK TABLE state")
        assert "statement timeout" in cause_of_failing(store.reading(MOMENT_SECONDS))
        assert "statement timeout" in cause_of_failing(store.writing(MOMENT_SECONDS))
        assert outsider.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone() == (
            0,
        )
    fill(store, 1, 192)


def test_a_server_that_freezes_inside_a_transaction_is_given_up(open_store, postgres):
    store = open_store(database_url=postgres.new_database())
    with ExitStack() as thawing, pytest.raises(TembrError, match="cannot be reached"):  # noqa: PT012, SIM117
        with store.writing(1) as writer:
            thawing.enter_context(postgres.frozen())
            writer.put(*random_speaker("a", np.random.default_rng(0), 8))
    assert contents(store) == {}


def test_a_frozen_server_is_503_and_needed_for_neither_gender_nor_metrics(start, postgres):
    client = start(database_url=postgres.new_database(), workers=1)
    enrol_two(client)
    with ThreadPoolExecutor(5) as pool, postgres.frozen():
        waiting = [
            pool.submit(ask, client, "/verify", "john-3", speaker_id="john"),
            pool.submit(enrol, client, "cori", "cori-1"),
            pool.submit(client.delete, "/speakers/john"),
            pool.submit(client.get, "/speakers"),
            pool.submit(client.get, "/health"),
        ]
        assert ask(client, "/gender", "john-3").status_code == 200
        assert client.get("/metrics").status_code == 200
        assert [refusal(each.result(60)) for each in waiting] == [UNAVAILABLE] * 5
    assert who(client, "john-3") == "john"


def test_restore_encrypt_and_two_replicas_work_through_pgbouncer(
    open_store, start, postgres, tmp_path, model
):
    source, key = open_store(data_dir=tmp_path / "source"), "k" * 32
    fill(source, 700, model.embedding_size)
    back_up(source, tmp_path / "a.db")
    with postgres.pooled() as url:
        assert restore(tmp_path / "a.db", Settings(database_url=url)).copied == 700
        first, second = (start(database_url=url, next_encryption_key=key) for _ in range(2))
        assert tembr("encrypt", database_url=url, encryption_key=key).returncode == 0
        enrol_two(first)
        # A driver prepares a statement once it has been used a few times.
        assert {each.get("/health").status_code for each in (first, second) * 8} == {200}
        assert closest(second, "john-3")["speaker_id"] == "john"
        assert contents(source).items() <= contents(first.app.state.service.store).items()
