"""The settings of the voiceprint network's training, and how they change as it goes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Recipe:
    steps: int = 9000
    seed: int = 0
    speakers_per_batch: int = 48
    speakers_per_condition: int = 6
    # Playing a voice faster or slower makes a new voice, so each speed is a speaker of its own.
    speeds: tuple[float, ...] = (0.84, 0.92, 1.0, 1.08, 1.17)
    # Short crops teach most for their cost. Long ones, at the end, are like those that are served.
    frames_from_share: tuple[tuple[float, int], ...] = ((0, 104), (0.35, 144), (0.92, 240))
    first_harshness: float = 0.4
    peak_learning_rate: float = 6e-3
    weight_decay: float = 0.1
    embedding_size: int = 192
    full_margin: float = 0.2
    scale: float = 30.0
    pair_weight: float = 1.5
    pair_scale: float = 15.0

    def crop_frames(self, step: int) -> int:
        return max(frames for share, frames in self.frames_from_share if step >= share * self.steps)

    def harshness(self, step: int) -> float:
        """How often distortions come, against their full shares."""
        return float(np.interp(step / self.steps, [0, 0.4], [self.first_harshness, 1]))

    def learning_rate(self, step: int) -> float:
        left = 1 - step / self.steps
        return self.peak_learning_rate * min((step + 1) / 40, 1, left / 0.7 + 0.01)

    def margin(self, step: int) -> float:
        return self.full_margin * min(1, step / self.steps / 0.3)
