"""The model file that makes voiceprints and scores them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from weakref import WeakKeyDictionary

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.model_file import ModelFile, reading
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END, FrontEnd
from tembr.core.sound.speech import Speech
from tembr.core.types import Floats, Samples
from tembr.core.voiceprint.calibration import Calibration
from tembr.core.voiceprint.decoys import DecoyRecipe
from tembr.core.voiceprint.embedding import EmbeddedFrames, Embedder, embedder_arrays
from tembr.core.voiceprint.scoring import NormalisedVoiceprints
from tembr.core.voiceprint.voiceprint import Voiceprint

_USUAL_RMS = 0.05
_MOST_REMEMBERED = 16


def at_usual_level(samples: Samples) -> Samples:
    """So that very quiet speech does not sink under the front end's energy floor."""
    return np.asarray(samples * np.float32(_USUAL_RMS / samples.std()))


class VoiceprintModel:
    """A front end, an ONNX graph and, once calibrated, a cohort and a calibration."""

    def __init__(self, file: ModelFile, former: "VoiceprintModel | None" = None) -> None:
        """If `former` has the same graph it is shared, since loading one is slow."""
        self.file = file
        self._normalised = WeakKeyDictionary[Voiceprint, NormalisedVoiceprints]()
        with reading(file.name):
            self.front_end = FrontEnd(**file.header["front_end"])
            self.embedding_size = int(file.header["embedding_size"])
            graph = b"".join(array.tobytes() for array in embedder_arrays(file.arrays).values())
            described = json.dumps(file.header["front_end"], sort_keys=True).encode()
            self.decoy_recipe = DecoyRecipe(**file.header.get("decoys", {}))
            if self.decoy_recipe != DecoyRecipe():  # stored decoys depend on it
                described += json.dumps(asdict(self.decoy_recipe)).encode()
            # Voiceprints can be compared exactly when this is equal.
            self.graph_id: str = hashlib.sha256(described + graph).hexdigest()
            shared = former.embedder if former and former.graph_id == self.graph_id else None
            self.embedder: Embedder = shared or Embedder(file.arrays, self.front_end)
            calibrated = "cohort" in file.arrays
            self._calibration = Calibration.from_file(file) if calibrated else None

    @staticmethod
    def pack(
        front_end: FrontEnd, graph: bytes, size: int, provenance: object, **arrays: Floats
    ) -> ModelFile:
        header = {"front_end": asdict(front_end), "embedding_size": size, "provenance": provenance}
        return ModelFile.pack(
            "voiceprint", header, {"graph": np.frombuffer(graph, np.uint8), **arrays}
        )

    @property
    def calibration(self) -> Calibration:
        if self._calibration is None:
            raise TembrError(
                "invalid_model",
                f"{self.file.name} has no calibration, so it cannot decide. "
                f"Run: tembr calibrate MANIFEST --model {self.file.name}",
            )
        return self._calibration

    def voiceprint(self, speech: Speech, *, with_decoys: bool = False) -> Voiceprint:
        decoys = self.decoys(speech) if with_decoys else None
        return Voiceprint.of(self.frames(speech).embedding(), speech.quality, decoys)

    def embedding(self, samples: Samples) -> Floats:
        """Of a whole recording, pauses and all."""
        return self.embedder(self.front_end.log_mel(at_usual_level(samples))).embedding()

    def decoys(self, speech: Speech) -> Floats:
        """(2, dimensions): the embeddings of `speech` played slower and faster."""
        features = self.decoy_recipe.features(*self._input(speech), self.front_end)
        return np.array([self.embedder(each).embedding() for each in features])

    def frames(self, speech: Speech) -> EmbeddedFrames:
        """One for each frame of `speech`."""
        return self.embedder(self._input(speech)[1])

    def _input(self, speech: Speech) -> tuple[Samples, Floats]:
        if self.front_end == BUILT_IN_FRONT_END:
            return speech.samples, speech.log_mel
        samples = at_usual_level(speech.samples)
        return samples, self.front_end.log_mel(samples)

    def normalised(self, prints: Sequence[Voiceprint]) -> NormalisedVoiceprints:
        """A request scores a few voiceprints again and again, so each meets the cohort once."""
        cohort = self.calibration.scorer.cohort
        if not 0 < len(prints) <= _MOST_REMEMBERED:
            return cohort.normalised(prints)
        if new := [each for each in prints if each not in self._normalised]:
            rows = cohort.normalised(new)
            self._normalised.update({each: rows[row : row + 1] for row, each in enumerate(new)})
        return NormalisedVoiceprints.stacked([self._normalised[each] for each in prints])

    def scores(self, probes: Sequence[Voiceprint], enrolled: Sequence[Voiceprint]) -> Floats:
        """(probes, enrolled)"""
        both = self.normalised([*probes, *enrolled])
        return self.calibration.scorer.exact(both[: len(probes)], both[len(probes) :])

    def score(self, probe: Voiceprint, enrolled: Voiceprint) -> float:
        return float(self.scores([probe], [enrolled])[0, 0])
