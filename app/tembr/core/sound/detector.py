"""Finds the frames in which someone speaks."""

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.graph import Graph
from tembr.core.model_file import ModelFile, reading
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END, FrontEnd
from tembr.core.types import Floats, Mask

FRAMES_PER_OUTPUT = 4
# Music and birds draw brief or doubtful outputs. So a stretch counts only if a few of its outputs
# are confident, and only if a few anywhere in the input are certain.
_CONFIDENT_LOG_ODDS, _CERTAIN_LOG_ODDS = 3.0, 5.0
_FEW = 3


class SpeechDetector:
    def __init__(self, file: ModelFile) -> None:
        self.file = file
        with reading(file.name):
            if FrontEnd(**file.header["front_end"]) != BUILT_IN_FRONT_END:
                detail = f"{file.name} was made for other features than these. Train it again."
                raise TembrError("invalid_model", detail)
            self._graph = Graph(file.arrays["graph"].tobytes())

    def __call__(self, log_mel: Floats) -> Mask:
        """(frames,) from the built-in front end's (frames, bands)."""
        if not len(log_mel):
            return np.zeros(0, bool)
        log_odds = self._graph(log_mel)
        likely = log_odds > 0
        stretch = np.cumsum(~likely)
        confident = np.bincount(stretch, log_odds > _CONFIDENT_LOG_ODDS) >= _FEW
        confident &= np.count_nonzero(log_odds > _CERTAIN_LOG_ODDS) >= _FEW
        return np.repeat(likely & confident[stretch], FRAMES_PER_OUTPUT)[: len(log_mel)]
