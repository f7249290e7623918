"""Voiceprints in a fraction of their bytes: enough to rank them, though not to decide."""

from functools import cache
from typing import NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from tembr.core.types import Floats, Integers
from tembr.core.voiceprint.scoring import NormalisedVoiceprints
from tembr.core.voiceprint.voiceprint import unit

_SIGN_BITS = 512
# Sixteen even steps over this range err least on a normal variable.
_RANGE_DEVIATIONS = 2.6


class Sketches(NamedTuple):
    """A row each."""

    signs: NDArray[np.uint8]  # of random projections; their Hamming distance follows the angle
    nibbles: NDArray[np.uint8]  # the direction, in four bits a dimension
    traits: Floats
    scales: Floats
    shifts: Floats

    def nearest(self, probe: "Sketches", count: int) -> Integers:
        """The rows whose signs agree most with the probe's."""
        if len(self.signs) <= count:
            return np.arange(len(self.signs))
        return np.asarray(faiss.knn_hamming(probe.signs, self.signs, count, "mc")[1][0])


class Sketcher:
    """It learns nothing from the speakers, so it never needs refitting and forgets no one late."""

    def __init__(self, dimensions: int) -> None:
        rng, turns = np.random.default_rng(0), -(-_SIGN_BITS // dimensions)
        # A rotation spreads the variance evenly, so that one range suits every dimension.
        rotations = np.linalg.qr(rng.standard_normal((turns, dimensions, dimensions)))[0]
        self._planes = np.hstack(list(rotations))[:, :_SIGN_BITS].astype(np.float32)
        self._rotation = rotations[0].astype(np.float32)
        self._quantiser = faiss.ScalarQuantizer(dimensions, faiss.ScalarQuantizer.QT_4bit)
        ends = np.outer([-1, 1], np.full(dimensions, _RANGE_DEVIATIONS / np.sqrt(dimensions)))
        self._quantiser.train(ends.astype(np.float32))

    def sketched(self, prints: NormalisedVoiceprints) -> Sketches:
        return Sketches(
            np.packbits(prints.directions @ self._planes > 0, axis=1),
            self._quantiser.compute_codes(prints.directions @ self._rotation),
            prints.traits.astype(np.float16),
            prints.scales,
            prints.shifts,
        )

    def restored(self, sketches: Sketches, rows: Integers) -> NormalisedVoiceprints:
        """Rotated, and so to be scored against a probe from `rotated`. They have no decoys."""
        directions = unit(self._quantiser.decode(sketches.nibbles.take(rows, axis=0)))
        traits, none = sketches.traits[rows].astype(np.float32), np.zeros((len(rows), 0))
        scales, shifts = sketches.scales[rows], sketches.shifts[rows]
        return NormalisedVoiceprints(directions, traits, scales, shifts, none, none)

    def rotated(self, prints: NormalisedVoiceprints) -> NormalisedVoiceprints:
        return NormalisedVoiceprints(prints.directions @ self._rotation, *prints.columns[1:])


sketcher_for = cache(Sketcher)
