"""3D-Speaker's CAM++: the one network of others that Tembr ships a calibration for."""

import json
from contextlib import suppress
from typing import Any

import numpy as np

from tembr.audio import degrade
from tembr.core.graph import Graph
from tembr.core.model_file import BUILT_IN_FOLDER, ModelFile
from tembr.core.sound.filterbank import FrontEnd
from tembr.core.types import Floats
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.training.pretrained.campplus_graph import rewritten
from tembr.training.pretrained.integers import in_integers
from tembr.training.pretrained.known_scores import example_recordings, example_scores

FIGURES_PATH = BUILT_IN_FOLDER / "campplus.json"
# It hears the usual decoys as nearly the same person. Longer pieces do no better.
DESCRIPTION = {
    "title": "CAM++",
    "decoys": {"slow_speed": 0.7, "fast_speed": 1.4, "most_seconds": 3},
}
# Exports of the same weights agree to five places. In 8 bits a cosine moves by about 0.01.
_EXPORT_TOLERANCE, _INTEGER_TOLERANCE = 0.002, 0.04
_QUANTISER_FRAMES = 200
# Three synthetic voices show the way that a line moves real ones, but overstate how far.
_LINE_SPEEDS, _LINE_SHARE = (0.8, 1.0, 1.2), 0.7


def fast_graph(export: bytes, front_end: FrontEnd) -> bytes:
    """It depends on the weights alone, and not on how they were exported."""
    rng = np.random.default_rng(0)
    heard = example_recordings("1") + [degrade.telephone(each) for each in example_recordings("2")]
    for each in example_recordings("3"):
        heard.append(degrade.add_noise(each, rng.standard_normal(len(each), np.float32), snr_db=10))
    log_mels = [front_end.normalise(front_end.log_mel(each)[:_QUANTISER_FRAMES]) for each in heard]
    return in_integers(rewritten(export), log_mels)


def example_centres(model: VoiceprintModel) -> Floats:
    """Zero for wide-band speech, and for telephone speech how a line moves the example voices.

    They are made here from the user's own copy, since Tembr ships no vector of this network.
    """
    voices = (
        degrade.played_at(x, speed) for x in example_recordings("123") for speed in _LINE_SPEEDS
    )
    moved = np.mean(
        [model.embedding(degrade.telephone(x)) - model.embedding(x) for x in voices], axis=0
    )
    return np.stack([np.zeros_like(moved), _LINE_SHARE * moved])


def _deviation(graph: bytes, front_end: FrontEnd, figures: dict[str, Any]) -> float:
    return float(np.abs(example_scores(Graph(graph), front_end) - figures["known_scores"]).max())


def with_shipped_figures(file: ModelFile) -> ModelFile:
    """Fast and calibrated if its graph gives the known scores. Its provenance says how it went."""
    figures = json.loads(FIGURES_PATH.read_text())
    graph, front_end = file.arrays["graph"].tobytes(), FrontEnd(**file.header["front_end"])
    provenance, size = dict(file.header["provenance"]), file.header["embedding_size"]
    if not (deviation := _deviation(graph, front_end, figures)) <= _EXPORT_TOLERANCE:
        provenance["known_scores"] = (
            f"its scores between the example recordings differ from CAM++'s by up to "
            f"{deviation:.3f}, and {_EXPORT_TOLERANCE} is allowed"
        )
        return VoiceprintModel.pack(front_end, graph, size, provenance)
    provenance |= {"known_scores": "reproduced", "arithmetic": "as exported"}
    # An export that lays its layers out in another way makes NumPy or ONNX fail in any manner.
    with suppress(Exception):
        fast = fast_graph(graph, front_end)
        if _deviation(fast, front_end, figures) <= _INTEGER_TOLERANCE:
            graph, provenance["arithmetic"] = fast, "8 bits"
    arrays = {name: np.array(values) for name, values in figures["arrays"].items()}
    file = VoiceprintModel.pack(front_end, graph, size, provenance)
    arrays |= {"centres": example_centres(VoiceprintModel(file)), "cohort": np.zeros((0, size))}
    return file.changed(DESCRIPTION | figures["header"], arrays)
