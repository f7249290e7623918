"""Turns the bytes of a live call into passages, a second at a time."""

import math

import numpy as np
import soxr

from tembr.audio.headerless import HeaderlessDecoder
from tembr.core.audio_options import AudioOptions
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.passages import FOR_CALLS, HOP_SAMPLES, Passage, PassageStream
from tembr.core.types import FRAMES_PER_SECOND, RATE_HZ, Samples, Seconds

_FULL_SCALE = np.float32(2**15)
_LOOK_AHEAD_SECONDS = 0.36  # of the detector and the resampler
_CLIPPED_LEVEL = 0.97  # G.711's largest sample lies a little under full scale


class LiveAudio:
    def __init__(self, detector: SpeechDetector, options: AudioOptions) -> None:
        assert options.headerless
        self._decoder, rate_hz = HeaderlessDecoder(options.headerless), options.headerless.rate_hz
        self._resampler = soxr.ResampleStream(rate_hz, RATE_HZ, 1) if rate_hz != RATE_HZ else None
        first_frame = round(options.start_seconds * FRAMES_PER_SECOND)
        self._passages = PassageStream(detector, first_frame, FOR_CALLS)
        self._start = first_frame * HOP_SAMPLES
        self._end = math.ceil(options.end_seconds * RATE_HZ) if options.end_seconds else None
        self._bytes = self._samples = 0
        self.clipped_share = 0.0  # of the latest piece

    @property
    def seconds(self) -> Seconds:
        return round(self._decoder.seconds_in(self._bytes), 3)

    @property
    def wanted_bytes(self) -> int:
        """What completes the next passage, so that no speech waits for a further second."""
        return self._decoder.bytes_for(1 if self._bytes else 1 + _LOOK_AHEAD_SECONDS)

    def feed(self, content: bytes) -> list[Passage]:
        self._bytes += len(content)
        frames = [frame.to_ndarray()[0] for frame in self._decoder.feed(content)]
        if not frames:
            return []
        samples = np.concatenate(frames) / _FULL_SCALE
        self.clipped_share = float(np.mean(np.abs(samples) > _CLIPPED_LEVEL))
        return self._heard(self._resampler.resample_chunk(samples) if self._resampler else samples)

    def finish(self) -> list[Passage]:
        """The last is the rest, and may be empty."""
        nothing = np.zeros(0, np.float32)
        tail = self._resampler.resample_chunk(nothing, last=True) if self._resampler else nothing
        return [*self._heard(tail), self._passages.rest()]

    def _heard(self, samples: Samples) -> list[Passage]:
        before, self._samples = self._samples, self._samples + len(samples)
        end = None if self._end is None else max(self._end - before, 0)
        return self._passages.feed(samples[max(self._start - before, 0) : end])
