"""Any number of made-up speakers, spread as real ones are. Random vectors are too easy to find."""

import numpy as np

from tembr.core.types import Floats
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import Voiceprint, unit
from tembr.store.records import Standing, StoredSpeaker

# Each is this near to one of the cohort's real voices, so they lie in clumps.
_KINSHIP = 0.6


class Population:
    def __init__(self, model: VoiceprintModel, seed: int = 0) -> None:
        self._model, self._rng = model, np.random.default_rng(seed)
        self._cohort = model.calibration.scorer.cohort
        _, strengths, axes = np.linalg.svd(self._cohort.members, full_matrices=False)
        self._spread = strengths[:, None] * axes

    def _varied(self, directions: Floats, likeness: Floats | float) -> Floats:
        """Moved along the axes, and by as much in each, as the cohort varies."""
        drawn = self._rng.standard_normal((len(directions), len(self._spread)), np.float32)
        return unit(likeness * directions + np.sqrt(1 - likeness**2) * unit(drawn @ self._spread))

    def _voiceprints(self, directions: Floats, seconds: tuple[float, float]) -> list[Voiceprint]:
        count, rng = len(directions), self._rng
        narrow = (rng.random(count) < 0.3).astype(int)
        vectors = np.stack([directions, *(self._varied(directions, 0.2) for _ in range(2))], axis=1)
        vectors = unit(vectors + self._cohort.centres[narrow, None]).astype(np.float32)
        qualities = np.column_stack(
            [rng.uniform(*seconds, count), narrow, rng.uniform(10, 45, count)]
        ).tolist()
        return [
            Voiceprint(own[0], *quality, own[1:])
            for own, quality in zip(vectors, qualities, strict=True)
        ]

    def speakers(self, count: int) -> list[StoredSpeaker]:
        kin = self._rng.choice(self._cohort.members, count)
        prints = self._voiceprints(self._varied(kin, _KINSHIP), (3, 30))
        serials, graph_id = self._rng.integers(2**63, size=count).tolist(), self._model.graph_id
        return [
            StoredSpeaker(f"{serial:x}", serial, 0, 0, 0, "customer", graph_id, own, Standing(0))
            for serial, own in zip(serials, prints, strict=True)
        ]

    def probes(self, speakers: list[StoredSpeaker]) -> list[Voiceprint]:
        """Of these speakers, from a poor likeness to a good one: many lie near the threshold."""
        directions = self._model.normalised([each.voiceprint for each in speakers]).directions
        likeness = self._rng.uniform(0.3, 0.95, (len(speakers), 1))
        return self._voiceprints(self._varied(directions, likeness), (2, 10))
