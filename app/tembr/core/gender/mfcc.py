"""The cepstra of the binary-code method: 17 mel filters over 50–3600 Hz, the lowest left out."""

import numpy as np
import scipy.fft

from tembr.core.sound.filterbank import FrontEnd
from tembr.core.types import NARROW_RATE_HZ, Floats, Mask, Samples

# The paper gives no frame size. These are the 32 ms frames of the other built-in features.
MFCC_FRONT_END = FrontEnd(
    rate_hz=NARROW_RATE_HZ, frame_samples=256, hop_samples=80, bands=17, low_hz=50, high_hz=3600
)
_COSINES = scipy.fft.dct(np.eye(16, dtype=np.float32), norm="ortho")


def mfcc(narrow_samples: Samples) -> Floats:
    """(frames, 16) from 8 kHz samples, before the mean is subtracted."""
    return np.asarray(MFCC_FRONT_END.log_mel(narrow_samples)[:, 1:] @ _COSINES)


def speech_cepstra(narrow_samples: Samples, is_speech: Mask) -> Floats:
    cepstra = mfcc(narrow_samples)[is_speech]
    return np.asarray(cepstra - cepstra.mean(axis=0))
