"""Finds the speech in one channel's samples, which may arrive in pieces of any size.

The work is done on a grid that starts with the recording. Every number is therefore computed from
the same samples in the same way, however they were cut.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import Floats, Mask, Samples

HOP_SAMPLES = BUILT_IN_FRONT_END.hop_samples
OVERLAP_SAMPLES = BUILT_IN_FRONT_END.frame_samples - HOP_SAMPLES


class Grid(NamedTuple):
    """A passage's length, and how much the detector also hears on each side of it."""

    frames: int
    frames_before: int
    frames_after: int


FOR_FILES, FOR_CALLS = Grid(1024, 128, 128), Grid(100, 200, 20)


@dataclass(frozen=True, eq=False)
class Passage:
    """Consecutive frames of one channel."""

    first_frame: int
    samples: Samples  # a hop for each frame, then the rest of the last frame
    log_mel: Floats  # (frames, bands) of the built-in front end
    is_speech: Mask  # (frames,)

    @classmethod
    def empty(cls) -> "Passage":
        log_mel = np.zeros((0, BUILT_IN_FRONT_END.bands), np.float32)
        return cls(0, np.zeros(0, np.float32), log_mel, np.zeros(0, bool))


class PassageStream:
    def __init__(
        self, detector: SpeechDetector, first_frame: int = 0, grid: Grid = FOR_FILES
    ) -> None:
        self._detector, self._grid = detector, grid
        self._first_frame = first_frame
        self._pieces = [np.zeros(0, np.float32)]
        self._waiting_samples = 0
        self._before: Floats = np.zeros((0, BUILT_IN_FRONT_END.bands), np.float32)

    def feed(self, samples: Samples) -> list[Passage]:
        """The passages that these 16 kHz samples complete."""
        self._pieces.append(samples)
        self._waiting_samples += len(samples)
        frames, before, after = self._grid
        needed = (frames + after) * HOP_SAMPLES + OVERLAP_SAMPLES
        passages = []
        while self._waiting_samples >= needed:
            waiting = self._waiting()
            passages.append(self._passage(waiting[:needed], frames))
            self._pieces = [waiting[frames * HOP_SAMPLES :]]
            self._waiting_samples = len(self._pieces[0])
            self._first_frame += frames
            self._before = np.concatenate([self._before, passages[-1].log_mel])[-before:]
        return passages

    def rest(self) -> Passage:
        """The last passage, if the recording ended here. Feeding can go on."""
        waiting = self._waiting()
        return self._passage(waiting, len(BUILT_IN_FRONT_END.frames(waiting)))

    def _waiting(self) -> Samples:
        if len(self._pieces) > 1:
            self._pieces = [np.concatenate(self._pieces, dtype=np.float32)]
        return self._pieces[0]

    def _passage(self, samples: Samples, frames: int) -> Passage:
        log_mel = BUILT_IN_FRONT_END.log_mel(samples)
        is_speech = self._detector(np.concatenate([self._before, log_mel]))[len(self._before) :]
        own = samples[: frames * HOP_SAMPLES + OVERLAP_SAMPLES]
        return Passage(self._first_frame, own, log_mel[:frames], is_speech[:frames])
