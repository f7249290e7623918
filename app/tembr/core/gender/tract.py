"""How short a voice's vocal tract is: the shift of frequencies that makes it the most usual."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy.special import softmax

from tembr.core.gender.gaussians import powers
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END, triangles
from tembr.core.types import Floats

SHIFTS_OCTAVES = np.arange(-12, 12) / 10
_FILTERS, _CEPSTRA = 18, 12
_SHIFTED_HZ = BUILT_IN_FRONT_END.centres_hz[:, None] / 2**SHIFTS_OCTAVES
# (bands, shifts · filters)
_TRIANGLES = triangles(_SHIFTED_HZ, 250, 3600, _FILTERS).reshape(len(_SHIFTED_HZ), -1)
_COSINES = scipy.fft.dct(np.eye(_FILTERS, dtype=np.float32), norm="ortho")[:, 1 : _CEPSTRA + 1]
_MOST_FRAMES = 120
_LOUD_SHARE = 0.7
_FORMANT_BANDS = slice(8, 55)
_SMALLEST_VARIANCE = 0.03
# Frames are far from independent, so their mean log-likelihood counts for this many.
_INDEPENDENT_FRAMES = 10


def shifted_cepstra(log_mel: Floats) -> Floats:
    """(shifts, frames, cepstra), less their means, of the louder frames of speech."""
    count = min(len(log_mel), _MOST_FRAMES)
    energies = np.exp(log_mel[np.arange(count) * len(log_mel) // count])
    loud = np.argsort(energies[:, _FORMANT_BANDS].sum(axis=1))[-int(_LOUD_SHARE * count) :]
    cepstra = np.log(energies[loud] @ _TRIANGLES).reshape(-1, _FILTERS) @ _COSINES
    cepstra = cepstra.reshape(len(loud), len(SHIFTS_OCTAVES), _CEPSTRA)
    return np.ascontiguousarray((cepstra - cepstra.mean(axis=0)).transpose(1, 0, 2))


@dataclass(frozen=True)
class TractModel:
    """A mixture of Gaussians that has heard every voice shifted to one size."""

    log_densities: Floats  # (Gaussians, 2·cepstra + 1), with their shares

    def octaves(self, cepstra: Floats) -> float:
        """How far the formants lie above that size's, from `shifted_cepstra`."""
        shifts, frames, size = cepstra.shape
        likeliest = (self.log_densities @ powers(cepstra.reshape(-1, size)).T).max(axis=0)
        # Without the spread, a shift into an empty band would win: nothing varies there.
        spread = cepstra.transpose(0, 2, 1) @ cepstra / frames + _SMALLEST_VARIANCE * np.eye(size)
        fit = likeliest.reshape(shifts, frames).mean(axis=1) + np.linalg.slogdet(spread)[1] / 2
        return float(softmax(_INDEPENDENT_FRAMES * fit) @ SHIFTS_OCTAVES)
