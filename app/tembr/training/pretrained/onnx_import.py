"""Wraps someone else's ONNX speaker network as a voiceprint model."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import onnx

from tembr.core.errors import TembrError
from tembr.core.graph import Graph
from tembr.core.model_file import ModelFile
from tembr.core.sound.filterbank import FrontEnd
from tembr.core.types import RATE_HZ
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import unit
from tembr.training.pretrained.campplus import with_shipped_figures
from tembr.training.pretrained.landmarks import with_landmarks

Family = Literal["wespeaker", "3dspeaker"]
# As in WeSpeaker's bin/infer_onnx.py and 3D-Speaker's speakerlab/process/processor.py.
FRONT_ENDS: dict[Family, FrontEnd] = {
    "wespeaker": FrontEnd(window="hamming"),
    "3dspeaker": FrontEnd(window="povey", full_scale=1.0),
}
_FRAMEWORKS: dict[str, Family] = {"wespeaker": "wespeaker", "3d-speaker": "3dspeaker"}
_FULL_SCALES = {"0": 32768.0, "1": 1.0}  # by normalize_samples
# Half a second is the least speech that is ever scored.
_TRIAL_FRAMES = (48, 300)


def embedding_size(graph: Graph, bands: int) -> int:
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


def _stated_family(stated: Mapping[str, str], given: Family | None) -> Family:
    """sherpa-onnx's exports state how their features are made."""
    framework = stated.get("framework")
    if framework is not None and framework not in _FRAMEWORKS:
        raise ValueError(f"it states the framework {framework!r}, whose features Tembr cannot make")
    if stated.get("sample_rate", str(RATE_HZ)) != str(RATE_HZ):
        raise ValueError(f"it states a sample_rate of {stated['sample_rate']}, and not {RATE_HZ}")
    family = _FRAMEWORKS[framework] if framework else given
    if family is None:
        detail = (
            "Give --family: the file states none, and a wrong guess would cost accuracy unseen."
        )
        raise TembrError("invalid_request", detail)
    if given not in (None, family):
        detail = f"--family {given} contradicts the file, which states the framework {framework}."
        raise TembrError("invalid_request", f"{detail} Leave --family out.")
    return family


def _front_end(stated: Mapping[str, str], family: Family, given: Family | None) -> FrontEnd:
    usual, normalised = FRONT_ENDS[family], stated.get("normalize_samples")
    if normalised is None:
        return usual
    if normalised not in _FULL_SCALES:
        raise ValueError(f"it states normalize_samples as {normalised!r}, and not as 0 or 1")
    if given and _FULL_SCALES[normalised] != usual.full_scale:
        detail = f"--family {given} contradicts the file, which states normalize_samples="
        raise TembrError("invalid_request", f"{detail}{normalised}.")
    return replace(usual, full_scale=_FULL_SCALES[normalised])


def imported(path: Path, given: Family | None, provenance: dict[str, str]) -> ModelFile:
    """Calibrated already, if it turns out to be CAM++."""
    content = path.read_bytes()
    try:
        stated = {each.key: each.value for each in onnx.load_from_string(content).metadata_props}
        family = _stated_family(stated, given)
        front_end = _front_end(stated, family, given)
        size = embedding_size(Graph(content), front_end.bands)
    except TembrError:
        raise
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        cause = " ".join(str(error).split())
        raise TembrError(
            "invalid_model",
            f"{path.name} cannot serve as a voiceprint model: {cause}. Tembr takes a WeSpeaker or "
            "3D-Speaker export in ONNX, with its weights in the same file.",
        ) from error
    source = {
        "family": family,
        "graph": path.name,
        "graph_sha256": hashlib.sha256(content).hexdigest(),
    }
    file = VoiceprintModel.pack(front_end, content, size, source | provenance)
    return with_landmarks(with_shipped_figures(file))
