"""Where a network puts everyone who speaks in one known condition, or at one wrong speed.

They are made from the example recordings with the user's own copy of the network, so they need no
data and Tembr ships none of its vectors. The built-in network has none: it was trained in these
conditions, and landmarks would cost its owners more than they gain.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tembr.audio.conditions import CONDITIONS, Surroundings, Treatment
from tembr.audio.degrade import played_at, telephone
from tembr.core.model_file import ModelFile
from tembr.core.types import RATE_HZ, Floats, Samples
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import unit
from tembr.training.augment import Augmenter
from tembr.training.pretrained.known_scores import example_recordings

_SPEEDS = (0.5, 0.6, 0.7, 0.8, 1.2, 1.3, 1.4, 1.6, 2.0)
_PIECE_SAMPLES = 3 * RATE_HZ


def _treated(treatment: Treatment, around: Surroundings, samples: Samples) -> Samples:
    return treatment.apply(samples, around)


def _changes() -> Iterator[Callable[[Samples], Samples]]:
    rng = np.random.default_rng(0)
    around = Surroundings(rng, [Augmenter(()).hiss(_PIECE_SAMPLES, rng) for _ in range(8)])
    for each in CONDITIONS.values():
        # Every machine must make the same, whatever programs it has.
        if each.kind == "shared" and not each.probe.needs_program:
            yield partial(_treated, each.probe, around)
    for speed in _SPEEDS:
        yield partial(played_at, speed=speed)


def _landmarks(model: VoiceprintModel) -> Floats:
    """(landmarks, dimensions), each of length one."""
    recordings = [each[:_PIECE_SAMPLES] for each in example_recordings("123")]

    def heard(change: Callable[[Samples], Samples]) -> Floats:
        return np.array([model.embedding(change(each)) for each in recordings])

    means = np.array([heard(change).mean(axis=0) for change in _changes()])
    # What the voices have in them anyway is not the condition's, and would count against them.
    ordinary = np.vstack([heard(lambda samples: samples), heard(telephone)])
    return unit(means - means @ np.linalg.pinv(ordinary) @ ordinary).astype(np.float32)


def with_landmarks(file: ModelFile) -> ModelFile:
    return file.changed({}, {"landmarks": _landmarks(VoiceprintModel(file))})
