import numpy as np
import pytest

from tembr.audio.decode import read_whole
from tembr.core.model_file import ModelFile
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END, FrontEnd
from tembr.core.voiceprint.embedding import Embedder
from tembr.core.voiceprint.model import VoiceprintModel
from tests.support.sounds import EXAMPLES


def one_node_graph(operator, **attributes):
    onnx = pytest.importorskip("onnx", reason="needs the train extra")
    make, kind = onnx.helper, onnx.TensorProto.FLOAT
    graph = make.make_graph(
        [make.make_node(operator, ["x"], ["y"], **attributes)],
        "test",
        [make.make_tensor_value_info("x", kind, [1, "frames", 4])],
        [make.make_tensor_value_info("y", kind, None)],
    )
    model = make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 14)])
    return np.frombuffer(model.SerializeToString(), np.uint8)


FRAMES = np.random.default_rng(0).uniform(0.1, 3, (4500, 4)).astype(np.float32)
SUBSETS = [slice(None), slice(1990, 2300), FRAMES[:, 1] > 2, np.array([7, 4000, 90])]


def test_a_subset_is_the_projected_weighted_mean_and_deviation_of_its_frames():
    projection = np.random.default_rng(1).standard_normal((5, 5))
    embedder = Embedder({"graph": one_node_graph("Identity"), "projection": projection}, FrontEnd())
    grown = embedder(FRAMES[:101]).followed_by(FRAMES[101:])
    for subset, found in zip(SUBSETS, grown.embeddings(SUBSETS), strict=True):
        weights, vectors = FRAMES[subset, :2], FRAMES[subset, 2:]
        mean = np.average(vectors, 0, weights)
        deviation = np.sqrt(np.average((vectors - mean) ** 2, 0, weights))
        right = np.concatenate([mean, deviation, [1]]) @ projection
        assert found == pytest.approx(right / np.linalg.norm(right), abs=1e-4)


def test_a_graph_without_frames_runs_on_the_subset_less_its_own_mean():
    graph = one_node_graph("ReduceMax", axes=[1], keepdims=0)
    grown = Embedder({"graph": graph}, FrontEnd(bands=4))(FRAMES[:101]).followed_by(FRAMES[101:])
    for subset in SUBSETS[1:]:
        right = FRAMES[subset].max(axis=0) - FRAMES[subset].mean(axis=0)
        assert grown.embedding(subset) == pytest.approx(right / np.linalg.norm(right), abs=1e-4)


def test_each_voice_of_a_recording_is_heard_as_it_is_alone():
    embedder = VoiceprintModel(ModelFile.from_folder(None, "voiceprint")).embedder
    john, cori = (
        BUILT_IN_FRONT_END.log_mel(read_whole(EXAMPLES / f"{name}-1.wav"))
        for name in ("john", "cori")
    )
    halves = embedder(np.concatenate([john, cori])).embeddings(
        [slice(len(john)), slice(len(john), None)]
    )
    cosines = halves @ np.array([embedder(john).embedding(), embedder(cori).embedding()]).T
    assert cosines.diagonal().min() > 0.95
    assert max(cosines[0, 1], cosines[1, 0]) < 0.4
