"""The speech of one channel, with its times: what every model is given."""

import hashlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import soxr

from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.passages import HOP_SAMPLES, OVERLAP_SAMPLES, Passage, PassageStream
from tembr.core.sound.quality import Quality, bandwidth_hz, snr_db
from tembr.core.types import (
    FRAMES_PER_SECOND,
    NARROW_RATE_HZ,
    RATE_HZ,
    Floats,
    Integers,
    Mask,
    Samples,
    Seconds,
)

MIN_SPEECH_SECONDS = 0.5
MAX_SPEECH_SECONDS = 120
# Pauses up to twice this long stay in: the models were trained on speech with its pauses.
_MARGIN_FRAMES = 30


class Segment(NamedTuple):
    start: Seconds
    end: Seconds


@dataclass(frozen=True, eq=False)
class Speech:
    """Frames of speech and of the short pauses in it. The long pauses are left out."""

    samples: Samples  # at 16 kHz: a hop for each frame, then the rest of the last frame
    log_mel: Floats  # (frames, bands) of the built-in front end
    is_speech: Mask  # (frames,); false in the short pauses
    frame_numbers: Integers  # (frames,), rising: where each lies in the recording
    channel: int = 0
    clipped_share: float = 0.0

    @cached_property
    def seconds(self) -> Seconds:
        return int(self.is_speech.sum()) / FRAMES_PER_SECOND

    @cached_property
    def segments(self) -> list[Segment]:
        """When someone speaks, from the start of the recording."""
        spoken = self.frame_numbers[self.is_speech]
        runs = np.split(spoken, np.flatnonzero(np.diff(spoken) > 1) + 1) if len(spoken) else []
        return [
            Segment(int(run[0]) / FRAMES_PER_SECOND, int(run[-1] + 1) / FRAMES_PER_SECOND)
            for run in runs
        ]

    @cached_property
    def narrow_samples(self) -> Samples:
        return np.asarray(soxr.resample(self.samples, RATE_HZ, NARROW_RATE_HZ))

    @cached_property
    def quality(self) -> Quality:
        middles = self.samples[OVERLAP_SAMPLES // 2 :][: len(self.is_speech) * HOP_SAMPLES]
        return Quality(
            speech_seconds=self.seconds,
            snr_db=snr_db(middles.reshape(-1, HOP_SAMPLES), self.is_speech),
            clipped_share=round(self.clipped_share, 4),
            bandwidth_hz=bandwidth_hz(self.log_mel[self.is_speech]),
        )

    @property
    def digest(self) -> str:
        """The same for the same samples, whatever file they came in."""
        return hashlib.sha256(self.samples.tobytes()).hexdigest()

    def only(self, chosen: Mask) -> "Speech":
        """The frames that are true in (frames,), with their times."""
        hops = self.samples[: len(chosen) * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
        end = (np.flatnonzero(chosen)[-1] + 1) * HOP_SAMPLES if chosen.any() else len(self.samples)
        return replace(
            self,
            samples=np.concatenate([hops[chosen].ravel(), self.samples[end:][:OVERLAP_SAMPLES]]),
            log_mel=self.log_mel[chosen],
            is_speech=self.is_speech[chosen],
            frame_numbers=self.frame_numbers[chosen],
        )


def joined_speech(parts: Sequence[Speech]) -> Speech:
    filled = [part for part in parts if len(part.is_speech)] or parts[:1]
    if len(filled) == 1:
        return filled[0]
    hops = [part.samples[:-OVERLAP_SAMPLES] for part in filled[:-1]]
    return Speech(
        np.concatenate([*hops, filled[-1].samples]),
        np.concatenate([part.log_mel for part in filled]),
        np.concatenate([part.is_speech for part in filled]),
        np.concatenate([part.frame_numbers for part in filled]),
        clipped_share=max(part.clipped_share for part in filled),
    )


def spoken(passage: Passage, most_frames: int = sys.maxsize) -> Speech:
    is_speech = passage.is_speech
    wanted = np.cumsum(is_speech) <= most_frames
    used = np.pad(is_speech & wanted, _MARGIN_FRAMES + 1)
    near = np.convolve(used, np.ones(2 * _MARGIN_FRAMES + 1), "valid")[1:-1] > 0
    numbers = passage.first_frame + np.arange(len(is_speech))
    return Speech(passage.samples, passage.log_mel, is_speech, numbers).only(near & wanted)


class SpeechCollector:
    """Gathers the speech of one channel's passages, up to the most that is used."""

    def __init__(self) -> None:
        self._parts: list[Speech] = []
        self._room_frames = MAX_SPEECH_SECONDS * FRAMES_PER_SECOND

    @property
    def full(self) -> bool:
        return not self._room_frames

    def add(self, passage: Passage) -> None:
        if not self.full and passage.is_speech.any():
            self._parts.append(spoken(passage, self._room_frames))
            self._room_frames -= int(self._parts[-1].is_speech.sum())

    def speech(self, last: Passage) -> Speech:
        """All that was added, and then `last`, which is not kept."""
        return joined_speech([*self._parts, spoken(last, self._room_frames)])


class SpeechStream:
    """One channel's samples in, piece by piece; its speech so far out."""

    def __init__(self, detector: SpeechDetector) -> None:
        self._passages, self._collector = PassageStream(detector), SpeechCollector()

    def feed(self, samples: Samples) -> None:
        for passage in self._passages.feed(samples):
            self._collector.add(passage)

    def speech(self) -> Speech:
        return self._collector.speech(self._passages.rest())


def speech_of(samples: Samples, detector: SpeechDetector) -> Speech:
    """For 16 kHz samples that are already in memory."""
    stream = SpeechStream(detector)
    stream.feed(samples)
    return stream.speech()
