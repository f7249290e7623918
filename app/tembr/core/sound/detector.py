"""Finds the frames in which someone speaks."""

import math
from dataclasses import dataclass

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.graph import Graph
from tembr.core.model_file import ModelFile, reading
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END, FrontEnd
from tembr.core.types import Floats, Mask

FRAMES_PER_OUTPUT = 4
_FEW = 3
_CERTAIN_LOG_ODDS = 5.0


@dataclass(frozen=True)
class _Limits:
    """Music, birds and babies draw brief or doubtful outputs. So a stretch counts only if a few of
    its outputs are confident, and only if the input has a few certain ones or many confident."""

    confident_log_odds: float
    many: float


# Format 1's network gives music long runs of confident outputs.
_LIMITS_BY_FORMAT = {1: _Limits(3, many=math.inf), 2: _Limits(2, many=12)}


class SpeechDetector:
    def __init__(self, file: ModelFile) -> None:
        self.file = file
        with reading(file.name):
            if FrontEnd(**file.header["front_end"]) != BUILT_IN_FRONT_END:
                detail = f"{file.name} was made for other features than these. Train it again."
                raise TembrError("invalid_model", detail)
            self._graph = Graph(file.arrays["graph"].tobytes())
            self._limits = _LIMITS_BY_FORMAT[file.header["format_version"]]

    def __call__(self, log_mel: Floats) -> Mask:
        """(frames,) from the built-in front end's (frames, bands)."""
        if not len(log_mel):
            return np.zeros(0, bool)
        log_odds = self._graph(log_mel)
        likely, confident = log_odds > 0, log_odds > self._limits.confident_log_odds
        stretch = np.cumsum(~likely)
        kept = np.bincount(stretch, confident) >= _FEW
        kept &= (log_odds > _CERTAIN_LOG_ODDS).sum() >= _FEW or confident.sum() >= self._limits.many
        return np.repeat(likely & kept[stretch], FRAMES_PER_OUTPUT)[: len(log_mel)]
