"""Catching up where the log of changes is not enough."""

import threading
from dataclasses import replace

import pytest
import sqlalchemy as sa

from tembr.core.errors import TembrError
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.service import customers as customers_module
from tembr.service import upkeep
from tembr.store import schema, writer
from tembr.store.reader import PAGE_SPEAKERS, StoreReader
from tests.support.calls import ask, enrol, refusal, until, who
from tests.support.programs import bytes_under
from tests.support.speakers import erase, fill, searched

LARGE = PAGE_SPEAKERS + 20


@pytest.fixture
def paused(monkeypatch):
    """Reading the customers stops in its second page, while `resume` is clear."""
    real, reached, resume = StoreReader.page, threading.Event(), threading.Event()

    def page(reader, after="", *more, **options):
        if after and threading.current_thread().name == "load" and not resume.is_set():
            reached.set()
            resume.wait(60)
        return real(reader, after, *more, **options)

    monkeypatch.setattr(StoreReader, "page", page)
    yield reached, resume
    resume.set()


def recalibrate(store, model, **changed):
    new = VoiceprintModel(replace(model.calibration, **changed).written_into(model.file, {}), model)
    with store.writing() as changing:
        changing.set_model(new)
    return new


def test_a_new_calibration_applies_at_once_with_the_gallery_that_is_in_memory(
    open_store, mirrors, database, model
):
    store = open_store(**database)
    probe, *_ = fill(store, LARGE, model.embedding_size)
    rosters, customers = mirrors(store)
    before, gallery = searched(rosters, customers, probe.voiceprint, 1)[0], customers.last_seen
    scorer = model.calibration.scorer
    ratio = replace(scorer.likelihood_ratio, offset=scorer.likelihood_ratio.offset + 0.1)
    new = recalibrate(store, model, scorer=replace(scorer, likelihood_ratio=ratio))
    after = searched(rosters, customers, probe.voiceprint, 1)[0]
    assert after.score == new.score(probe.voiceprint, probe.voiceprint) != before.score
    assert customers.last_seen is gallery


def test_verify_answers_while_the_customers_are_being_read(start, model, paused, monkeypatch):
    first, (reached, resume) = start(), paused
    enrol(first, "john", "john-1")
    fill(first.app.state.service.store, LARGE, model.embedding_size)
    second = start()
    assert reached.wait(60)
    assert ask(second, "/verify", "john-3", speaker_id="john").json()["decision"] == "match"
    with monkeypatch.context() as patch:
        patch.setattr(customers_module, "WAIT_SECONDS", 0.05)
        assert refusal(ask(second, "/identify", "john-3")) == (503, "storage_unavailable")
        assert refusal(second.get("/health")) == (503, "storage_unavailable")
    resume.set()
    assert who(second, "john-1") == "john"


def test_a_process_behind_the_pruned_log_reads_everyone_again_and_misses_no_change(
    open_store, mirrors, database, model, paused, monkeypatch
):
    monkeypatch.setattr(writer, "KEPT_CHANGES", 5)
    store, (reached, resume) = open_store(**database), paused
    probe, *others = fill(store, LARGE, model.embedding_size)
    resume.set()
    rosters, customers = mirrors(store)
    assert len(customers.current(store.state())) == LARGE
    resume.clear()
    for speaker in others[:8]:
        erase(store, speaker)
    with store.database.reading() as connection:
        assert len(connection.execute(sa.select(schema.changes)).all()) == 5
    assert (customers.catch_up(), reached.wait(60)) == (False, True)
    # One that has been read already, and one that has not.
    erase(store, others[8])
    erase(store, others[-1])
    resume.set()
    found = searched(rosters, customers, probe.voiceprint)
    assert {each.speaker_id for each in found} == {each.id for each in (probe, *others[9:-1])}
    assert len(customers.last_seen) == len(found)


def test_nobody_waits_for_ever_for_another_thread_to_catch_up(open_store, mirrors, tmp_path, model):
    store = open_store(data_dir=tmp_path)
    rosters, _ = mirrors(store)
    fill(store, 1, model.embedding_size)
    with rosters._catching_up, pytest.raises(TembrError, match="cannot be reached"):
        rosters.current(wait=0.05)
    assert rosters.current().state == store.state()


def test_an_idle_service_drops_an_erased_speaker_from_memory_and_files(
    start, open_store, tmp_path, model, monkeypatch
):
    monkeypatch.setattr(upkeep, "_EVERY_SECONDS", 0.02)
    store = open_store(data_dir=tmp_path / "data")
    gone, _ = fill(store, 2, model.embedding_size)
    service, piece = start().app.state.service, gone.voiceprint.embedding.tobytes()[:16]
    with store.reading():
        erase(store, gone)
        until(lambda: len(service.customers.last_seen) == 1)
        assert piece in bytes_under(tmp_path)
    until(lambda: piece not in bytes_under(tmp_path))
