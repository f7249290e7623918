"""Batches in which the conditions of a recording point to the wrong speaker.

Each speaker is heard twice, in other takes and other conditions. Each condition is shared by
several speakers, so a network that counts it as voice picks one of them instead.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import soxr

from tembr.audio.degrade import piece_of
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.sound.passages import HOP_SAMPLES, OVERLAP_SAMPLES
from tembr.core.types import RATE_HZ, Floats, Integers, Samples
from tembr.training.augment import Augmenter
from tembr.training.voiceprint.recipe import Recipe
from tembr.training.voices import Voice

Batch = tuple[Floats, Integers]  # (crops, frames, bands), and each crop's class


def crop(take: Samples, frames: int, rng: np.random.Generator, *, speed: float = 1) -> Samples:
    """Two stretches joined, so that the few words of a speaker seldom come in the same order."""
    length = frames * HOP_SAMPLES
    needed = round(length * speed) + 16
    first = int(rng.integers(needed // 4, 3 * needed // 4))
    joined = np.concatenate([piece_of(take, first, rng), piece_of(take, needed - first, rng)])
    if speed != 1:
        joined = soxr.resample(joined, RATE_HZ * speed, RATE_HZ, "MQ")
    return joined[:length]


def log_mels(crops: Samples, frames: int) -> Floats:
    """(crops, frames, bands) of crops that lie end to end."""
    log_mel = BUILT_IN_FRONT_END.log_mel(np.pad(crops, OVERLAP_SAMPLES // 2, "reflect"))
    return log_mel.reshape(-1, frames, BUILT_IN_FRONT_END.bands)


def batches(
    voices: Sequence[Voice], augment: Augmenter, recipe: Recipe, first_step: int
) -> Iterator[Batch]:
    """The second half of each has the first half's twins."""
    # Long speakers and those with several sessions have more to teach, but must not crowd out the
    # many short ones.
    shares = np.array(
        [sum(map(len, each.clips)) ** 0.7 * len(set(each.sessions)) ** 0.3 for each in voices]
    )
    count = min(recipe.speakers_per_batch, len(voices))
    for step in range(first_step, recipe.steps):
        rng = np.random.default_rng([recipe.seed, step])
        speakers = rng.choice(len(voices), count, replace=False, p=shares / shares.sum())
        speeds = rng.integers(len(recipe.speeds), size=count)
        harsh = replace(augment, shares=augment.shares.scaled(recipe.harshness(step)))
        frames, size, features = recipe.crop_frames(step), recipe.speakers_per_condition, []
        for takes in zip(*(voices[speaker].two_takes(rng) for speaker in speakers), strict=True):
            crops = [
                crop(take, frames, rng, speed=recipe.speeds[speed])
                for take, speed in zip(takes, speeds, strict=True)
            ]
            for row in range(0, count, size):
                together = harsh(np.concatenate(crops[row : row + size]), rng)
                features.append(log_mels(together, frames))
        yield np.concatenate(features), np.tile(speakers * len(recipe.speeds) + speeds, 2)
