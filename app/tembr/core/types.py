"""Names for the arrays and units that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]  # (samples,), full scale is ±1
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Seconds = float
Decibels = float

RATE_HZ = 16_000
NARROW_RATE_HZ = 8_000
FRAMES_PER_SECOND = 100
