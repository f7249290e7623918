"""Fresh rooms, microphones, noise and telephone lines for every training crop.

Most speakers have one recording session. Without this, a network learns their microphones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft

from tembr.audio.degrade import (
    CURVE_HZ,
    add_noise,
    coloured,
    microphone,
    one_of,
    piece_of,
    rms,
    telephone,
)
from tembr.core.types import RATE_HZ, Samples

_ROOM_SAMPLES = RATE_HZ // 2


@dataclass(frozen=True)
class Augmenter:
    voices: Sequence[Samples]  # the source of babble
    noises: Sequence[Samples] = ()
    rooms: Sequence[Samples] = ()
    room_share: float = 0.3
    noise_share: float = 0.55
    phone_share: float = 0.2
    microphone_depth_db: float = 3.5

    def __call__(self, samples: Samples, rng: np.random.Generator) -> Samples:
        if self.rooms and rng.random() < self.room_share:
            samples = self.in_room(samples, rng)
        samples = coloured(samples, microphone(rng, depth_db=self.microphone_depth_db))
        if rng.random() < self.noise_share:
            samples = add_noise(samples, self.noise(len(samples), rng), snr_db=rng.uniform(4, 24))
        samples = samples * np.float32(10 ** (rng.uniform(-34, -14) / 20) / rms(samples))
        if rng.random() < 0.03:
            limit = rms(samples) * rng.uniform(1.5, 4)
            samples = np.clip(samples, -limit, limit)
        if rng.random() < self.phone_share:
            samples = telephone(
                samples,
                low_hz=float(rng.choice([100, 200, 300, 300, 300, 350])),
                high_hz=float(rng.choice([3200, 3400, 3400, 3800])),
                order=int(rng.choice([2, 4, 6, 8])),
                codec=str(rng.choice(["ULAW", "ALAW", "GSM610"], p=[0.6, 0.25, 0.15])),
            )
        return samples

    def in_room(self, samples: Samples, rng: np.random.Generator) -> Samples:
        response = one_of(self.rooms, rng)
        response = response[np.argmax(np.abs(response)) :][:_ROOM_SAMPLES]
        # A random decay and distance make many rooms out of each measured one.
        decay = np.exp(-np.arange(len(response), dtype=np.float32) / rng.uniform(300, 5000))
        response = response * decay
        response *= np.float32(rng.uniform(0.2, 1.3) / np.linalg.norm(response))
        response[0] += np.copysign(1, response[0])
        size = scipy.fft.next_fast_len(len(samples) + len(response), real=True)
        spectrum = scipy.fft.rfft(samples, size) * scipy.fft.rfft(response, size)
        return np.asarray(scipy.fft.irfft(spectrum, size)[: len(samples)], np.float32)

    def noise(self, length: int, rng: np.random.Generator) -> Samples:
        kind = rng.random()
        if kind < 0.2:
            return self.babble(length, rng, talkers=int(rng.integers(3, 8)))
        if kind < 0.8 and self.noises:
            recorded = piece_of(one_of(self.noises, rng), length, rng)
            return coloured(recorded, microphone(rng, depth_db=6))
        return self.hiss(length, rng)

    def babble(self, length: int, rng: np.random.Generator, *, talkers: int) -> Samples:
        chosen = rng.integers(len(self.voices), size=talkers)
        pieces = [piece_of(self.voices[index], length, rng) for index in chosen]
        return np.asarray(sum(piece / np.float32(rms(piece)) for piece in pieces), np.float32)

    def hiss(self, length: int, rng: np.random.Generator) -> Samples:
        slope = (CURVE_HZ + 50) ** -rng.uniform(0, 1)
        white = rng.standard_normal(length, np.float32)
        return coloured(white, slope * microphone(rng, depth_db=4))
