"""`tembr calibrate --from-enrolments`"""

import numpy as np
import pytest

from tembr.core.errors import TembrError
from tembr.core.model_file import BUILT_IN_FOLDER
from tembr.core.voiceprint.calibration import Calibration
from tembr.service.refit import refit, undone
from tests.support.calls import ask, enrol
from tests.support.programs import tembr
from tests.support.speakers import fill, random_speaker


def test_a_refit_is_shown_applied_kept_and_undone(start, database, model):
    database = {**database, "max_failed_attempts": 0}
    client = start(**database)
    enrol(client, "john", "john-1")
    fill(client.app.state.service.store, 250, model.embedding_size)

    def answer(running=client, **fields):
        return ask(running, "/verify", "john-3", speaker_id="ljspeech", **fields).json()

    enrol(client, "ljspeech", "ljspeech-1")
    before = answer()
    shown = tembr("calibrate", "--from-enrolments", "--dry-run", **database).stdout
    assert ("from 252 speakers" in shown, answer()) == (True, before)
    assert "Applied" in tembr("calibrate", "--from-enrolments", **database).stdout
    for running in (client, start(**database, model=BUILT_IN_FOLDER / "voiceprint.npz")):
        after = answer(running, false_accept_rate=0.0005)
        assert (after["score"], after["model"] != before["model"]) == (before["score"], True)
    assert tembr("calibrate", "--from-enrolments", "--undo", **database).returncode == 0
    assert answer() == before


def test_speakers_who_are_easy_to_tell_apart_lower_no_threshold(open_store, tmp_path, model):
    store = open_store(data_dir=tmp_path)
    fill(store, 100, model.embedding_size)
    change = refit(store, 0.01)
    assert change.before.impostors_passed < 0.002
    assert change.after.score == change.before.score


def test_speakers_who_pass_as_one_another_raise_it(open_store, tmp_path, model):
    store, rng, size = open_store(data_dir=tmp_path), np.random.default_rng(0), model.embedding_size
    # Small families, which neither decoys nor the gallery's upper half can show.
    centres = 1.05 * np.repeat(rng.standard_normal((30, size)), 4, axis=0)
    with store.writing() as writer:
        writer.put_all(
            [
                random_speaker(str(i), rng, size, centre=each + rng.standard_normal(size))
                for i, each in enumerate(centres)
            ]
        )
    change = refit(store, 0.005)
    assert change.before.impostors_passed > 0.005 >= change.after.impostors_passed - 0.001
    assert change.after.search_score > change.before.search_score > change.before.score
    refitted = Calibration.from_file(change.changed)
    assert refitted.impostors != refitted.usual_impostors == model.calibration.impostors
    # A new calibration of the refitted file has nothing of the old one to go back to.
    assert "before_refit" not in model.calibration.written_into(change.changed, {}).header


def test_a_threshold_that_release_0_1_0_lowered_is_raised_again(start, tmp_path, model):
    tail = model.file.header["tail"]
    lowered = {
        "tail": {**tail, "scores": [score - 1.5 for score in tail["scores"]]},
        "measured": {"on": "the enrolments", "speakers": 72, "finest_false_accept_rate": 0.005},
        "refitted_from": model.file.fingerprint,
    }
    model.file.changed(lowered, {}).save(tmp_path / "lowered.npz")
    store = start(model=tmp_path / "lowered.npz").app.state.service.store
    fill(store, 100, model.embedding_size)
    change = refit(store, 0.01)
    change.apply(store)
    assert change.before.score == change.after.score == undone(store, 0.01).after.score == 2.07


def test_one_voice_under_many_ids_is_too_few_speakers(open_store, tmp_path, model):
    store, rng, size = open_store(data_dir=tmp_path), np.random.default_rng(0), model.embedding_size
    centre = rng.standard_normal(size)
    with store.writing() as writer:
        writer.put_all([random_speaker(str(i), rng, size, centre=centre) for i in range(60)])
    with pytest.raises(TembrError, match=r"takes 46 enrolled speakers .* there are 1\."):
        refit(store, 0.01)
    with pytest.raises(TembrError, match="no refit"):
        undone(store, 0.01)
