"""Import, calibration and serving, with a small graph made here."""

import hashlib

import numpy as np
import pytest

from tembr.core.errors import TembrError
from tembr.core.model_file import BUILT_IN_FOLDER
from tembr.service.refit import refit
from tembr.training.pretrained.onnx_import import imported
from tests.support.calls import ask, closest, enrol, enrol_two
from tests.support.graphs import graph
from tests.support.programs import tembr
from tests.support.sounds import speaker_folders
from tests.support.speakers import fill


@pytest.fixture(scope="module")
def population(tmp_path_factory):
    return speaker_folders(tmp_path_factory.mktemp("people"), (0.7, 0.78, 0.86, 1.2, 1.35))


def best(client, take):
    """A calibration on three voices at five speeds cannot be sure enough for a match."""
    return closest(client, take)["speaker_id"]


def test_a_model_is_imported_refused_calibrated_and_served(tmp_path, population, start):
    (tmp_path / "toy.onnx").write_bytes(graph())
    done = tembr(
        "models", "import", "toy.onnx", "--family", "3dspeaker", "--out", "toy.npz", cwd=tmp_path
    )
    assert "192 numbers" in done.stdout, done
    model = tmp_path / "toy.npz"
    with pytest.raises(TembrError, match="tembr calibrate MANIFEST --model"):
        start(model=model)
    done = tembr("calibrate", population, "--model", model)
    assert "this data supports is 0.1." in done.stdout, done
    with pytest.raises(TembrError, match="46 speakers"):
        start(model=model)
    client = start(model=model, false_accept_rate=0.1)
    # So small a graph is sure of little more than the very recording that it enrolled.
    for name in ("john", "ljspeech"):
        enrol(client, name, f"{name}-1")
    assert (best(client, "john-1"), best(client, "ljspeech-1")) == ("john", "ljspeech")
    assert ask(client, "/verify", "john-3", speaker_id="ljspeech").json()["decision"] == "no_match"
    assert ask(client, "/gender", "john-3").json()["gender"] == "male"
    # The database keeps its model.
    restarted = ask(start(false_accept_rate=0.1), "/identify", "john-3").json()
    assert restarted["model"] == hashlib.sha256(model.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"not a graph", "cannot serve"),
        (graph("B, 200, 80"), "any number of frames"),
        (graph("B, 80"), "any number of frames"),
        (graph(result="Identity (active)"), "not one embedding"),
    ],
    ids=["text", "fixed length", "two axes", "no pooling"],
)
def test_a_graph_that_cannot_run_is_explained(tmp_path, content, cause):
    (tmp_path / "a.onnx").write_bytes(content)
    with pytest.raises(TembrError, match=cause):
        imported(tmp_path / "a.onnx", "wespeaker", {})


def test_a_recalibrated_copy_of_the_built_in_model_keeps_the_enrolments(
    tmp_path, population, start
):
    client = start(false_accept_rate=0.1)
    enrol_two(client)
    before = ask(client, "/identify", "john-3").json()
    assert tembr("calibrate", population, cwd=tmp_path).returncode == 0
    start(model=tmp_path / "calibrated.npz", false_accept_rate=0.1)
    after = ask(client, "/identify", "john-3").json()
    assert (best(client, "john-3"), after["model"] != before["model"]) == ("john", True)
    assert after["candidates"][0]["score"] != before["candidates"][0]["score"]


def test_refitting_from_enrolments_changes_only_the_thresholds(start, database, model):
    client = start(**database)
    store = client.app.state.service.store
    enrol(client, "john", "john-1")
    with pytest.raises(TembrError, match="takes 46 enrolled speakers"):
        refit(store, 0.01)
    fill(store, 250, model.embedding_size)
    before = ask(client, "/verify", "john-3", speaker_id="john").json()
    assert "from 251 speakers" in tembr("calibrate", "--from-enrolments", **database).stdout
    for running in (client, start(**database, model=BUILT_IN_FOLDER / "voiceprint.npz")):
        after = ask(
            running, "/verify", "john-3", speaker_id="john", false_accept_rate=0.0005
        ).json()
        assert (after["score"], after["model"] != before["model"]) == (before["score"], True)
    with store.reading() as reader:
        arrays = reader.model_file().arrays
    assert arrays.keys() == model.file.arrays.keys()
    assert all(np.array_equal(arrays[name], model.file.arrays[name]) for name in arrays)
