"""Random rooms, microphones, noises and lines for training.

Most speakers have one recording session. Without this, a network learns their microphones.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field

import numpy as np

from tembr.audio.codecs import g723, opus
from tembr.audio.degrade import (
    CURVE_HZ,
    add_noise,
    clipped,
    coloured,
    microphone,
    one_of,
    piece_of,
    reverberated,
    rms,
    synthetic_room,
    telephone,
    with_lost_packets,
)
from tembr.audio.resynthesis import suppressed, whispered
from tembr.core.types import RATE_HZ, Samples

ROOM_SAMPLES = RATE_HZ // 2
_MOST_NOISE_SAMPLES = 40_000


@dataclass(frozen=True)
class Shares:
    """How often each distortion comes."""

    whisper: float = 0.025
    room: float = 0.28
    noise: float = 0.5
    suppressor: float = 0.09
    clipping: float = 0.05
    line: float = 0.25
    packet_loss: float = 0.05

    def scaled(self, factor: float) -> "Shares":
        return Shares(*(factor * share for share in astuple(self)))


@dataclass(frozen=True)
class Augmenter:
    speech: Sequence[Samples]  # the source of babble
    noises: Sequence[Samples] = ()
    rooms: Sequence[Samples] = ()
    shares: Shares = field(default_factory=Shares)
    microphone_depth_db: float = 3.5

    def __call__(self, samples: Samples, rng: np.random.Generator) -> Samples:
        shares = self.shares
        if rng.random() < shares.whisper:
            samples = whispered(samples, rng)
        if rng.random() < shares.room:
            samples = reverberated(samples, self.room(rng))
        samples = coloured(samples, microphone(rng, depth_db=self.microphone_depth_db))
        if rng.random() < shares.noise:
            noise = self.noise(min(len(samples), _MOST_NOISE_SAMPLES), rng)
            samples = add_noise(samples, np.resize(noise, len(samples)), snr_db=rng.uniform(4, 24))
        if rng.random() < shares.suppressor:
            strength, floor_db = rng.uniform([1, -40], [3.5, -12]).tolist()
            samples = suppressed(samples, strength=strength, floor_db=floor_db)
        samples = samples * np.float32(10 ** (rng.uniform(-34, -16) / 20) / rms(samples))
        if rng.random() < shares.clipping:
            samples = clipped(samples, over_db=rng.uniform(6, 28))
        if rng.random() < shares.line:
            samples = _through_a_line(samples, rng)
        if rng.random() < shares.packet_loss:
            samples = with_lost_packets(samples, rng, share=rng.uniform(0.03, 0.3))
        return samples

    def room(self, rng: np.random.Generator) -> Samples:
        if not self.rooms or rng.random() < 0.25:
            rt60_seconds, direct_db = rng.uniform([0.15, -8], [0.8, 10]).tolist()
            return synthetic_room(rng, rt60_seconds=rt60_seconds, direct_db=direct_db)
        response = one_of(self.rooms, rng)
        response = response[np.argmax(np.abs(response)) :][:ROOM_SAMPLES]
        # A random decay and distance make many rooms out of each measured one.
        decay = np.exp(-np.arange(len(response), dtype=np.float32) / rng.uniform(300, 6000))
        response = response * decay
        response *= np.float32(rng.uniform(0.2, 1.8) / np.linalg.norm(response))
        response[0] += np.copysign(1, response[0])
        return np.asarray(response)

    def noise(self, length: int, rng: np.random.Generator) -> Samples:
        kind = rng.random()
        if kind < 0.25:
            return self.babble(length, rng, talkers=int(rng.integers(2, 8)))
        if kind < 0.8 and self.noises:
            recorded = piece_of(one_of(self.noises, rng), length, rng)
            return coloured(recorded, microphone(rng, depth_db=6))
        return self.hiss(length, rng)

    def babble(self, length: int, rng: np.random.Generator, *, talkers: int) -> Samples:
        pieces = [piece_of(one_of(self.speech, rng), length, rng) for _ in range(talkers)]
        return np.asarray(sum(piece / np.float32(rms(piece)) for piece in pieces), np.float32)

    def hiss(self, length: int, rng: np.random.Generator) -> Samples:
        slope = (CURVE_HZ + 50) ** -rng.uniform(0, 1)
        white = rng.standard_normal(length, np.float32)
        return coloured(white, slope * microphone(rng, depth_db=4))


def _through_a_line(samples: Samples, rng: np.random.Generator) -> Samples:
    """A telephone line or a call's codec. The codecs that are slow to run come seldom."""
    kind = rng.random()
    if kind < 0.02:
        return g723(samples)
    if kind < 0.11:
        return opus(samples, bits_per_second=int(rng.choice([6000, 8000, 12_000])))
    return telephone(
        samples,
        low_hz=float(rng.choice([100, 200, 300, 300, 300, 350])),
        high_hz=float(rng.choice([3200, 3400, 3400, 3800])),
        order=int(rng.choice([2, 4, 6, 8])),
        codec=str(rng.choice(["ULAW", "ALAW", "GSM610"], p=[0.65, 0.25, 0.1])),
    )
