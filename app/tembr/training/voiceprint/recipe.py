"""The settings of the voiceprint network's training, and how they change as it goes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    steps: int = 17_000
    seed: int = 0
    speakers_per_batch: int = 256
    crop_frames: int = 200
    # Longer pauses are cut, or many a crop would hold hardly a word.
    pause_steps: int = 7
    # Playing a voice faster or slower makes a new voice, so each speed is a speaker of its own.
    speeds: tuple[float, ...] = (0.84, 0.92, 1.0, 1.08, 1.17)
    full_harshness: float = 0.7
    microphone_depth_db: float = 2.0
    peak_learning_rate: float = 5e-3
    weight_decay: float = 0.1
    full_margin: float = 0.2
    scale: float = 30.0
    pair_weight: float = 1.0
    pair_scale: float = 15.0

    def harshness(self, step: int) -> float:
        """How often distortions come, against their usual shares."""
        return self.full_harshness * min(1, 0.4 + 3 * step / self.steps)

    def learning_rate(self, step: int) -> float:
        left = 1 - step / self.steps
        return self.peak_learning_rate * min((step + 1) / 60, 1, left / 0.7 + 0.01)

    def margin(self, step: int) -> float:
        return self.full_margin * min(1, step / self.steps / 0.3)
