"""What a file states of itself, and when it is given the shipped figures."""

import json

import numpy as np
import onnx
import pytest

from tembr.audio.degrade import played_at
from tembr.core.errors import TembrError
from tembr.core.graph import Graph
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import Voiceprint, traits_of, unit
from tembr.training.pretrained import campplus
from tembr.training.pretrained.integers import in_integers
from tembr.training.pretrained.known_scores import example_recordings, example_scores
from tembr.training.pretrained.landmarks import with_landmarks
from tembr.training.pretrained.onnx_import import FRONT_ENDS, imported
from tests.support.graphs import graph


@pytest.fixture
def import_toy(tmp_path):
    def done(family, **stated):
        (tmp_path / "a.onnx").write_bytes(graph(**stated))
        return imported(tmp_path / "a.onnx", family, {})

    return done


@pytest.mark.parametrize(
    ("family", "stated", "window", "full_scale"),
    [
        (None, {"framework": "3d-speaker", "sample_rate": "16000"}, "povey", 1),
        ("wespeaker", {"framework": "wespeaker", "normalize_samples": "0"}, "hamming", 32768),
        (None, {"framework": "wespeaker", "normalize_samples": "1"}, "hamming", 1),
    ],
)
def test_what_a_file_states_sets_its_features(import_toy, family, stated, window, full_scale):
    front_end = import_toy(family, **stated).header["front_end"]
    assert (front_end["window"], front_end["full_scale"]) == (window, full_scale)


@pytest.mark.parametrize(
    ("family", "stated", "cause"),
    [
        (None, {}, "Give --family"),
        ("wespeaker", {"framework": "3d-speaker"}, "wespeaker contradicts"),
        ("3dspeaker", {"normalize_samples": "0"}, "3dspeaker contradicts"),
        ("3dspeaker", {"normalize_samples": "yes"}, "not as 0 or 1"),
        ("wespeaker", {"framework": "nemo"}, "'nemo'"),
        ("wespeaker", {"sample_rate": "8000"}, "sample_rate of 8000"),
    ],
)
def test_features_that_are_in_doubt_are_refused(import_toy, family, stated, cause):
    with pytest.raises(TembrError, match=cause):
        import_toy(family, **stated)


def test_only_the_known_scores_earn_the_figures(import_toy, tmp_path, monkeypatch):
    figures = json.loads(campplus.FIGURES_PATH.read_text())
    monkeypatch.setattr(campplus, "FIGURES_PATH", tmp_path / "figures.json")
    scores = example_scores(Graph(graph()), FRONT_ENDS["3dspeaker"])

    def with_one_score_off_by(error):
        known = [*scores[:-1].tolist(), float(scores[-1] + error)]
        campplus.FIGURES_PATH.write_text(json.dumps(figures | {"known_scores": known}))
        return VoiceprintModel(import_toy("3dspeaker"))

    refused, model = with_one_score_off_by(0.003), with_one_score_off_by(0.001)
    with pytest.raises(TembrError, match="no calibration"):
        refused.score(None, None)
    # Its layers are not CAM++'s, so it keeps its own graph. Only its decoys differ.
    assert model.file.header["provenance"]["arithmetic"] == "as exported"
    assert (model.decoy_recipe.slow_speed, refused.decoy_recipe.slow_speed) == (0.7, 0.82)
    assert model.graph_id != refused.graph_id
    assert model.calibration.landmarks.shape == (16, 192)

    vectors = unit(np.random.default_rng(0).normal(0.1, 1, (2, 192)))
    probe, speaker = Voiceprint(vectors[0], 2.0, 0.0, 12.0), Voiceprint(vectors[1], 15.0, 0.0, 30.0)
    (scale, shift), slope, offset = figures["arrays"].values()
    p, e = traits_of([probe, speaker])
    expected = (
        np.exp(p @ slope @ e) * 2 * (vectors[0] @ vectors[1] * scale - shift) + p @ offset @ e
    )
    assert model.score(probe, speaker) == pytest.approx(expected, abs=1e-3)


def test_the_shipped_figures_hold_no_vector():
    def longest_list(value):
        own = list(value.values()) if isinstance(value, dict) else value
        return max(len(own), *map(longest_list, own)) if isinstance(own, list) else 0

    assert longest_list(json.loads(campplus.FIGURES_PATH.read_text())) < 32


def test_integers_have_seven_bits_and_no_bias_from_rounding():
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        toy (float[1, T, 80] log_mel) => (float[1, 16] voice) {
            [rows] rows = Flatten <axis = 2> (log_mel)
            [product] product = MatMul (rows, weights)
            [biased] biased = Add (product, bias)
            [voice] voice = ReduceMean <axes = [0]> (biased)
        }""")
    for name, shape in (("weights", (80, 16)), ("bias", 16)):
        values = rng.standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    exact = Graph(model.SerializeToString())
    *examples, features = rng.normal(5, 1, (5, 400, 80)).astype(np.float32)
    fast = in_integers(model, examples)
    constants = map(onnx.numpy_helper.to_array, onnx.load_from_string(fast).graph.initializer)
    assert max(np.abs(each).max() for each in constants if each.dtype == np.int8) == 64
    # Rounding alone would leave about 0.5 in each.
    np.testing.assert_allclose(Graph(fast)(features), exact(features), atol=0.05)


def test_landmarks_point_to_wrong_speeds_and_at_no_ordinary_voice(model):
    landmarks = VoiceprintModel(with_landmarks(model.file)).calibration.landmarks
    np.testing.assert_allclose(np.linalg.norm(landmarks, axis=1), 1, atol=1e-5)

    def nearest(speed):
        # The ends of the recordings, where the landmarks are made from their beginnings.
        heard = (played_at(each[-40_000:], speed) for each in example_recordings("1"))
        return np.max([landmarks @ model.embedding(each) for each in heard], axis=1)

    assert min(nearest(0.55).min(), nearest(1.5).min()) > 2 * nearest(1).max()
