"""Wraps someone else's ONNX speaker network as a voiceprint model."""

import hashlib
from pathlib import Path
from typing import Literal

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.graph import Graph
from tembr.core.model_file import ModelFile
from tembr.core.sound.filterbank import FrontEnd
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import unit

Family = Literal["wespeaker", "3dspeaker"]
# As in WeSpeaker's bin/infer_onnx.py and 3D-Speaker's speakerlab/process/processor.py.
FRONT_ENDS: dict[Family, FrontEnd] = {
    "wespeaker": FrontEnd(window="hamming"),
    "3dspeaker": FrontEnd(window="povey", full_scale=1.0),
}
# Half a second is the least speech that is ever scored.
_TRIAL_FRAMES = (48, 300)


def _embedding_size(graph: Graph, bands: int) -> int:
    if len(graph.inputs) != 1:
        raise ValueError(f"it takes {len(graph.inputs)} inputs, and Tembr gives only the features")
    shape = graph.inputs[0].shape
    if (
        len(shape) != 3
        or isinstance(shape[1], int)
        or (isinstance(shape[2], int) and shape[2] != bands)
    ):
        raise ValueError(f"its input is {shape}, and not [batch, any number of frames, {bands}]")
    rng = np.random.default_rng(0)
    short, long = (
        graph(rng.standard_normal((frames, bands), np.float32)) for frames in _TRIAL_FRAMES
    )
    if short.ndim != 1 or short.shape != long.shape or len(short) < 2:
        raise ValueError(f"it gives {list(long.shape)} for a recording, and not one embedding")
    if not np.isfinite([short, long]).all():
        raise ValueError("its output is not a number")
    if np.array_equal(unit(short), unit(long)):
        raise ValueError("its output does not depend on its input")
    return len(short)


def imported(path: Path, family: Family, provenance: dict[str, str]) -> ModelFile:
    content, front_end = path.read_bytes(), FRONT_ENDS[family]
    try:
        size = _embedding_size(Graph(content), front_end.bands)
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        cause = " ".join(str(error).split())
        raise TembrError(
            "invalid_model",
            f"{path} cannot serve as a voiceprint model: {cause}. Tembr takes a WeSpeaker or "
            "3D-Speaker export in ONNX, with its weights in the same file.",
        ) from error
    source = {
        "family": family,
        "graph": path.name,
        "graph_sha256": hashlib.sha256(content).hexdigest(),
    }
    return VoiceprintModel.pack(front_end, content, size, {**source, **provenance})
