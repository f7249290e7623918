"""Catching up where the log of changes is not enough."""

import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from tembr.core.errors import TembrError
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.service import mirror as mirror_module
from tembr.service import upkeep
from tembr.service.mirror import Mirror
from tembr.store import schema, transaction
from tembr.store.transaction import StoreReader
from tests.support.programs import bytes_under
from tests.support.speakers import erase, fill

LARGE = transaction.PAGE_SPEAKERS + 20


@pytest.fixture
def paused(monkeypatch):
    """A reload stops in its second page, until `resume` is set."""
    real, reached, resume = StoreReader.page, threading.Event(), threading.Event()

    def page(reader, after="", *more, **options):
        if after and threading.current_thread().name == "reload":
            reached.set()
            resume.wait(60)
        return real(reader, after, *more, **options)

    monkeypatch.setattr(StoreReader, "page", page)
    yield reached, resume
    resume.set()


def recalibrate(store, model, **changed):
    new = VoiceprintModel(replace(model.calibration, **changed).written_into(model.file, {}), model)
    with store.writing() as writer:
        writer.set_model(new)
    return new


def scores(gallery, probe):
    found = gallery.search(probe.voiceprint, 10**4, None, 0.01)
    return {each.speaker_id: each.score for each in found.candidates}


def until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.01)


def test_new_thresholds_apply_at_once_and_no_speaker_is_read(
    open_store, database, model, monkeypatch
):
    store = open_store(**database)
    probe, *_ = fill(store, LARGE, model.embedding_size)
    mirror, impostors = Mirror(store), model.calibration.impostors
    before = mirror.current()[0].search(probe.voiceprint, 1, None, 0.01)
    raised = replace(impostors, scores=[score + 5 for score in impostors.scores])
    new = recalibrate(store, model, impostors=raised)
    monkeypatch.delattr(transaction, "voiceprint_from_bytes")
    after = mirror.current()[0].search(probe.voiceprint, 1, None, 0.01)
    assert after.threshold.score == pytest.approx(before.threshold.score + 5)
    assert after.model.file.fingerprint == new.file.fingerprint


def test_the_former_scorer_answers_for_the_present_speakers_until_the_reload_is_done(
    open_store, database, model, paused
):
    store, (reached, resume) = open_store(**database), paused
    probe, gone, *_ = fill(store, LARGE, model.embedding_size)
    with closing(Mirror(store)) as mirror:
        before, cohort = scores(mirror.current()[0], probe), model.calibration.scorer.cohort
        scorer = replace(model.calibration.scorer, cohort=replace(cohort, nearest=9))
        new = recalibrate(store, model, scorer=scorer)
        mirror.current()
        assert reached.wait(60)
        erase(store, gone)
        [late] = fill(store, 1, model.embedding_size, seed=1)
        gallery, state = mirror.current()
        assert state.model_fingerprint == model.file.fingerprint
        del before[gone.id]
        before[late.id] = model.score(probe.voiceprint, late.voiceprint)
        assert scores(gallery, probe) == before
        resume.set()
        until(lambda: mirror.current()[1].model_fingerprint == new.file.fingerprint)
        assert (
            scores(mirror.current()[0], probe)
            == scores(Mirror(store).current()[0], probe)
            != before
        )


def test_a_process_behind_the_pruned_log_verifies_meanwhile_and_catches_up(
    open_store, database, model, paused, monkeypatch
):
    monkeypatch.setattr(transaction, "KEPT_CHANGES", 5)
    store, (reached, resume) = open_store(**database), paused
    probe, *others = fill(store, LARGE, model.embedding_size)
    with closing(Mirror(store)) as mirror:
        for speaker in others[:8]:
            erase(store, speaker)
        with store.database.reading() as connection:
            assert len(connection.execute(sa.select(schema.changes)).all()) == 5
        assert list(scores(mirror.current([probe.id, others[0].id])[0], probe)) == [probe.id]
        assert reached.wait(60)
        with monkeypatch.context() as patch:
            patch.setattr(mirror_module, "WAIT_SECONDS", 0.05)
            with pytest.raises(TembrError, match="reading the speakers again"):
                mirror.current()
        # One that the reload has read already, and one that it has not.
        erase(store, others[8])
        erase(store, others[-1])
        resume.set()
        until(lambda: len(mirror.last_seen[0]) != LARGE)
        assert set(scores(mirror.current()[0], probe)) == {
            each.id for each in (probe, *others[9:-1])
        }


def test_nobody_waits_for_ever_for_another_thread_to_catch_up(
    open_store, tmp_path, model, monkeypatch
):
    monkeypatch.setattr(mirror_module, "WAIT_SECONDS", 0.05)
    store = open_store(data_dir=tmp_path)
    mirror = Mirror(store)
    fill(store, 1, model.embedding_size)
    with mirror._catching_up, pytest.raises(TembrError, match="cannot be reached"):
        mirror.current()
    assert len(mirror.current()[0]) == 1


def test_an_idle_service_drops_an_erased_speaker_from_memory_and_files(
    start, open_store, tmp_path, model, monkeypatch
):
    monkeypatch.setattr(upkeep, "_EVERY_SECONDS", 0.02)
    store = open_store(data_dir=tmp_path / "data")
    gone, _ = fill(store, 2, model.embedding_size)
    service, piece = start().app.state.service, gone.voiceprint.embedding.tobytes()[:16]
    with store.reading():
        erase(store, gone)
        until(lambda: len(service.mirror.last_seen[0]) == 1)
        assert piece in bytes_under(tmp_path)
    until(lambda: piece not in bytes_under(tmp_path))
