"""Tells a network by what it makes of the example recordings, whoever exported it."""

from importlib import resources
from pathlib import Path

import numpy as np

from tembr.audio.decode import read_whole
from tembr.core.graph import Graph
from tembr.core.sound.filterbank import FrontEnd
from tembr.core.types import Floats, Samples
from tembr.core.voiceprint.voiceprint import unit

# Whole segments of CAM++, since runtimes disagree on how to average a part of one.
_FRAMES = 400


def example_recordings(takes: str) -> list[Samples]:
    """Those takes of every voice. They are used whole, so no speech detector has a say."""
    folder = Path(str(resources.files("tembr.examples")))
    voices = ("cori", "john", "ljspeech")
    return [read_whole(folder / f"{voice}-{take}.wav") for voice in voices for take in takes]


def example_scores(graph: Graph, front_end: FrontEnd) -> Floats:
    """The cosine of each pair of six recordings."""
    log_mels = (front_end.log_mel(each)[:_FRAMES] for each in example_recordings("12"))
    embeddings = unit(np.array([graph(front_end.normalise(each)) for each in log_mels]))
    return np.asarray((embeddings @ embeddings.T)[np.triu_indices(len(embeddings), 1)])
