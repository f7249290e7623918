"""Each training speaker's audio. The networks learn from this before a detector exists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import binary_closing, binary_dilation

from tembr.audio.decode import read_whole
from tembr.audio.degrade import rms
from tembr.core.errors import TembrError
from tembr.core.sound.detector import FRAMES_PER_OUTPUT
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import Mask, Samples
from tembr.manifest import Clip
from tembr.progress import remark, track

STEP_SAMPLES = FRAMES_PER_OUTPUT * BUILT_IN_FRONT_END.hop_samples
_KEPT_PAUSE_STEPS = 15
_FEWEST_STEPS = 10


@dataclass(frozen=True)
class Voice:
    clips: list[Samples] = field(default_factory=list)
    sessions: list[str] = field(default_factory=list)  # of each clip


def _steps(samples: Samples) -> Samples:
    return samples[: len(samples) // STEP_SAMPLES * STEP_SAMPLES].reshape(-1, STEP_SAMPLES)


def loud_enough(speech: Samples) -> Mask:
    """Which 40 ms steps of a clip of speech hold its words, with short gaps closed."""
    power = _steps(speech).var(axis=1)
    floor, loud = np.quantile(power, [0.05, 0.95])
    words = np.pad(power > np.clip(6 * floor, loud / 1000, loud / 12), 3)
    return np.asarray(binary_dilation(binary_closing(words, np.ones(4)))[3:-3])


def read_speech(
    clips: Sequence[Clip], pause_steps: int = _KEPT_PAUSE_STEPS
) -> Iterator[tuple[Clip, Samples]]:
    """Without the long pauses, and at one level."""
    for clip in track(clips, f"Reading {len(clips)} clips"):
        try:
            samples = read_whole(clip.path, clip.channel)
        except TembrError as error:
            remark(f"Left out {error.detail}")
            continue
        if len(_steps(samples)) >= _FEWEST_STEPS and (words := loud_enough(samples)).any():
            kept = _steps(samples)[binary_dilation(words, np.ones(pause_steps))].ravel()
            yield clip, kept * np.float32(0.05 / rms(kept))


def read_voices(clips: Sequence[Clip], pause_steps: int = _KEPT_PAUSE_STEPS) -> list[Voice]:
    speakers: dict[str, Voice] = {}
    for clip, samples in read_speech(clips, pause_steps):
        voice = speakers.setdefault(clip.speaker, Voice())
        voice.clips.append(samples)
        voice.sessions.append(clip.session)
    if len(speakers) < 2:
        raise TembrError("invalid_manifest", "Training needs the speech of two or more speakers.")
    return list(speakers.values())
