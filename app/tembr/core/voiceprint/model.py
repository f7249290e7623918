"""Voiceprints, and the model file that makes and scores them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.graph import Graph
from tembr.core.model_file import ModelFile, reading
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END, FrontEnd
from tembr.core.sound.quality import NARROW_BANDWIDTH_HZ, Quality
from tembr.core.sound.speech import Speech
from tembr.core.types import Floats, Seconds
from tembr.core.voiceprint.calibration import Calibration
from tembr.core.voiceprint.scoring import Sides, unit

MIN_ENROLMENT_SECONDS = 3.0
_USUAL_RMS = 0.05
# A graph's memory grows with its input, so long speech goes through in pieces.
_PIECE_FRAMES = 2000


def embed(graph: Graph, features: Floats) -> Floats:
    pieces = np.array_split(features, -(-len(features) // _PIECE_FRAMES))
    embedding = unit(np.sum([unit(graph(piece)) for piece in pieces], axis=0))
    if not np.isfinite(embedding).all():
        raise TembrError("invalid_model", "The voiceprint model gave a value that is not a number.")
    return embedding.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """A voice as heard in one or more recordings, and how well it was heard."""

    embedding: Floats  # (dimensions,), of length one
    speech_seconds: Seconds
    narrow_share: float  # of the speech that came through a telephone band
    snr_db: float

    @property
    def ready(self) -> bool:
        """Has enough speech to be matched."""
        return self.speech_seconds >= MIN_ENROLMENT_SECONDS

    @classmethod
    def of(cls, embedding: Floats, quality: Quality) -> "Voiceprint":
        narrow = quality.bandwidth_hz < NARROW_BANDWIDTH_HZ
        return cls(embedding, quality.speech_seconds, float(narrow), quality.snr_db)

    @classmethod
    def joined(cls, prints: Sequence["Voiceprint"]) -> "Voiceprint":
        seconds = np.array([each.speech_seconds for each in prints], float)
        # A longer recording is better evidence, but each also brings its own day and microphone.
        # Fragments count by their length, so that cutting a recording up gains it no weight.
        weights = np.minimum(seconds, np.sqrt(MIN_ENROLMENT_SECONDS * seconds))
        weights /= weights.sum()
        return cls(
            unit(weights @ np.array([each.embedding for each in prints])).astype(np.float32),
            round(float(seconds.sum()), 2),
            float(weights @ [each.narrow_share for each in prints]),
            float(weights @ [each.snr_db for each in prints]),
        )


def traits_of(prints: Sequence[Voiceprint]) -> Floats:
    """(4, prints): one, then shortness, narrowness and noisiness, each from 0 to about 1."""
    seconds, narrow, snr_db = np.reshape(
        [(each.speech_seconds, each.narrow_share, each.snr_db) for each in prints], (-1, 3)
    ).T
    # Past 20 s more speech is not credited, since calibration data is seldom that long.
    shortness = np.clip(seconds, 0.5, 20) ** -0.5
    return np.stack([np.ones(len(prints)), shortness, narrow, np.clip((25 - snr_db) / 20, 0, 1)])


class VoiceprintModel:
    """A front end, an ONNX graph and, once calibrated, a cohort and a calibration."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        with reading(file.name):
            self.front_end = FrontEnd(**file.header["front_end"])
            self.embedding_size = int(file.header["embedding_size"])
            graph = file.arrays["graph"].tobytes()
            self.graph = Graph(graph)
            described = json.dumps(file.header["front_end"], sort_keys=True).encode()
            # Voiceprints can be compared exactly when this is equal.
            self.graph_id = hashlib.sha256(described + graph).hexdigest()
            calibrated = "cohort" in file.arrays
            self._calibration = Calibration.from_file(file) if calibrated else None

    @staticmethod
    def pack(front_end: FrontEnd, graph: bytes, size: int, provenance: object) -> ModelFile:
        header = {"front_end": asdict(front_end), "embedding_size": size, "provenance": provenance}
        return ModelFile.pack("voiceprint", header, {"graph": np.frombuffer(graph, np.uint8)})

    @property
    def calibration(self) -> Calibration:
        if self._calibration is None:
            raise TembrError(
                "invalid_model",
                f"{self.file.name} has no calibration, so it cannot decide. "
                f"Run: tembr calibrate MANIFEST --model {self.file.name}",
            )
        return self._calibration

    def voiceprint(self, speech: Speech) -> Voiceprint:
        log_mel = speech.log_mel
        if self.front_end != BUILT_IN_FRONT_END:
            # At a usual level, so that very quiet speech does not sink under the energy floor.
            gain = np.float32(_USUAL_RMS / speech.samples.std())
            log_mel = self.front_end.log_mel(speech.samples * gain)
        return Voiceprint.of(embed(self.graph, self.front_end.normalise(log_mel)), speech.quality)

    def sides(self, prints: Sequence[Voiceprint]) -> Sides:
        embeddings = np.array([each.embedding for each in prints])
        return self.calibration.scorer.sides(embeddings, traits_of(prints))

    def score(self, probe: Voiceprint, enrolled: Voiceprint) -> float:
        return float(self.calibration.scorer.exact(self.sides([probe]), self.sides([enrolled]))[0])
