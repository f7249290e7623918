"""Embeddings of a recording, or of any of its frames.

The built-in graph gives a vector for every few frames, and a weight for each of its numbers. Their
weighted means and deviations, projected, are the embedding, so one pass serves every part of a
recording. Other graphs give only an embedding, and run again for each part.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.graph import Graph
from tembr.core.sound.filterbank import FrontEnd
from tembr.core.types import Floats, Integers, Mask
from tembr.core.voiceprint.voiceprint import unit

Subset = slice | Mask | Integers  # of the frames; never empty

SMALLEST_VARIANCE = 1e-4
# A graph's memory grows with its input, so long speech goes through in pieces.
_PIECE_FRAMES = 2000


def _pieces(features: Floats) -> list[Floats]:
    return np.array_split(features, -(-len(features) // _PIECE_FRAMES))


class EmbeddedFrames(ABC):
    """A recording's frames, ready to be pooled."""

    def embedding(self, subset: Subset = slice(None)) -> Floats:
        """(dimensions,), of length one."""
        return np.asarray(self.embeddings([subset])[0])

    def embeddings(self, subsets: Sequence[Subset]) -> Floats:
        """(subsets, dimensions), each of length one."""
        embeddings = unit(self._pooled(subsets)).astype(np.float32)
        if not np.isfinite(embeddings).all():
            detail = "The voiceprint model gave a value that is not a number."
            raise TembrError("invalid_model", detail)
        return embeddings

    @abstractmethod
    def followed_by(self, log_mel: Floats) -> "EmbeddedFrames":
        """With more frames at the end, as a call goes on. The earlier ones are not run again."""

    @abstractmethod
    def without_first(self, frames: int) -> "EmbeddedFrames": ...

    @abstractmethod
    def _pooled(self, subsets: Sequence[Subset]) -> Floats: ...


@dataclass(frozen=True, eq=False)
class _Statistics(EmbeddedFrames):
    graph: Graph
    projection: Floats  # (2·channels + 1, dimensions): for the means, the deviations and one
    steps: Floats  # (steps, 3·channels): the weights, times one, the vector and its square
    step_of_frame: Integers  # (frames,)

    def followed_by(self, log_mel: Floats) -> "_Statistics":
        steps, step_of_frame = [self.steps], [self.step_of_frame]
        for piece in _pieces(log_mel):
            first = sum(map(len, steps))
            weights, vectors = np.hsplit(self.graph(piece), 2)
            steps.append(np.hstack([weights, weighted := weights * vectors, weighted * vectors]))
            step_of_frame.append(first + np.arange(len(piece)) * len(steps[-1]) // len(piece))
        return _Statistics(
            self.graph, self.projection, np.concatenate(steps), np.concatenate(step_of_frame)
        )

    def without_first(self, frames: int) -> "_Statistics":
        first = self.step_of_frame[frames]
        return replace(
            self, steps=self.steps[first:], step_of_frame=self.step_of_frame[frames:] - first
        )

    def _pooled(self, subsets: Sequence[Subset]) -> Floats:
        sums = np.empty((len(subsets), self.steps.shape[1]), np.float32)
        for row, subset in zip(sums, subsets, strict=True):
            chosen = self.step_of_frame[subset]
            first = chosen.min()
            frames = np.bincount(chosen - first).astype(np.float32)
            np.matmul(frames, self.steps[first : first + len(frames)], out=row)
        totals, weighted, squares = sums.reshape(len(sums), 3, -1).transpose(1, 0, 2)
        means = weighted / totals
        deviations = np.sqrt(np.maximum(squares / totals - np.square(means), SMALLEST_VARIANCE))
        return np.asarray(
            np.hstack([means, deviations]) @ self.projection[:-1] + self.projection[-1]
        )


@dataclass(frozen=True, eq=False)
class _Features(EmbeddedFrames):
    graph: Graph
    front_end: FrontEnd
    log_mel: Floats  # (frames, bands)

    def followed_by(self, log_mel: Floats) -> "_Features":
        return _Features(self.graph, self.front_end, np.concatenate([self.log_mel, log_mel]))

    def without_first(self, frames: int) -> "_Features":
        return replace(self, log_mel=self.log_mel[frames:])

    def _pooled(self, subsets: Sequence[Subset]) -> Floats:
        parts = (_pieces(self.front_end.normalise(self.log_mel[subset])) for subset in subsets)
        return np.array([np.sum([unit(self.graph(each)) for each in part], 0) for part in parts])


def embedder_arrays(arrays: Mapping[str, Floats]) -> dict[str, Floats]:
    return {name: arrays[name] for name in ("graph", "projection") if name in arrays}


class Embedder:
    """From a model file's `graph` and, if that gives frames, its `projection`."""

    def __init__(self, arrays: Mapping[str, Floats], front_end: FrontEnd) -> None:
        self.arrays = embedder_arrays(arrays)
        graph = Graph(arrays["graph"].tobytes())
        self._empty: EmbeddedFrames
        if "projection" in arrays:
            projection = arrays["projection"].astype(np.float32)
            no_steps = np.zeros((0, len(projection) // 2 * 3), np.float32)
            self._empty = _Statistics(graph, projection, no_steps, np.zeros(0, np.intp))
        else:
            self._empty = _Features(graph, front_end, np.zeros((0, front_end.bands), np.float32))

    def __call__(self, log_mel: Floats) -> EmbeddedFrames:
        """From one or more frames of the front end, before any mean is subtracted."""
        return self._empty.followed_by(log_mel)
