"""Whether a voice sounds male or female: by the binary codes, alone or fused."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.special import expit

from tembr.core.errors import TembrError
from tembr.core.gender.code_table import CodeTable, code_evidence
from tembr.core.gender.cues import Cues, Parts
from tembr.core.gender.populations import Populations
from tembr.core.gender.tract import TractModel
from tembr.core.gender.tree_ubm import TreeUbm
from tembr.core.model_file import ModelFile, reading
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.sound.speech import Speech
from tembr.core.types import Floats, Seconds
from tembr.core.voiceprint.embedding import Embedder, embedder_arrays
from tembr.core.voiceprint.model import VoiceprintModel

Gender = Literal["male", "female", "unknown"]
MIN_GENDER_SECONDS = 0.3
_FULL_SECONDS, _FULL_VOICED_SHARE = 5, 0.6


@dataclass(frozen=True)
class Verdict:
    gender: Gender
    confidence: float  # the probability that `gender` is right; one half for `unknown`

    @classmethod
    def from_log_odds(cls, female: float) -> "Verdict":
        gender: Gender = "unknown" if female == 0 else "female" if female > 0 else "male"
        return cls(gender, _rounded(expit(abs(female))))


def _rounded(confidence: float) -> float:
    return round(min(max(float(confidence), 0.5), 0.9999), 4)


def confidence_terms(evidence: float, seconds: Seconds, voiced_share: float = 0) -> Floats:
    """The log-odds are a positive mix of these: evidence counts for more from longer speech, and
    from speech that has a pitch."""
    length, voicing = min(seconds / _FULL_SECONDS, 1), min(voiced_share / _FULL_VOICED_SHARE, 1)
    return np.array([evidence, evidence * length, evidence * voicing])


def _mixed(terms: Floats, weights: Floats) -> float:
    """Format 1 has no weights for the last terms and parts."""
    return float(terms[: len(weights)] @ weights)


def decision_value(parts: Floats, fusion: Floats) -> float:
    """Fukunaga's h, positive for female. `fusion` is the weights of PARTS, then the bias."""
    return _mixed(parts, fusion[:-1]) + float(fusion[-1])


class CodeModel:
    """The published method."""

    def __init__(self, ubm_file: ModelFile, table_file: ModelFile) -> None:
        self.ubm_file, self.file = ubm_file, table_file
        with reading(ubm_file.name):
            self.ubm = TreeUbm(**ubm_file.arrays)
        with reading(table_file.name):
            _require_made_from(table_file, ubm_file)
            self.table = CodeTable(table_file.arrays["codes"], table_file.arrays["counts"])
            self._confidence = table_file.arrays["confidence"]

    @classmethod
    def from_folder(cls, folder: Path | None) -> "CodeModel":
        return cls(*(ModelFile.from_folder(folder, kind) for kind in ("tree_ubm", "code_table")))

    def verdict(self, evidence: float, seconds: Seconds) -> Verdict:
        return Verdict.from_log_odds(_mixed(confidence_terms(evidence, seconds), self._confidence))


def _require_made_from(file: ModelFile, source: ModelFile) -> None:
    if file.header["made_from"] != source.fingerprint:
        detail = f"{file.name} was not trained with {source.name}. Run `tembr train gender` again."
        raise TembrError("invalid_model", detail)


def _has_network_of(file: ModelFile, network: VoiceprintModel) -> bool:
    own, other = embedder_arrays(file.arrays), network.embedder.arrays
    return (
        network.front_end == BUILT_IN_FRONT_END
        and own.keys() == other.keys()
        and all(np.array_equal(own[name], other[name]) for name in own)
    )


@dataclass(frozen=True)
class Evidence:
    parts: Floats  # one number for each of PARTS, positive for female
    cues: Cues


class FusedModel:
    """The parts, joined by Fukunaga's classifier. The file has its own copy of the network, so that
    it works alike beside any voiceprint model. If `network` is the same, that one is used."""

    def __init__(
        self, file: ModelFile, coder: CodeModel, network: VoiceprintModel | None = None
    ) -> None:
        self.file, self.coder = file, coder
        with reading(file.name):
            _require_made_from(file, coder.file)
            arrays = file.arrays
            shared = network.embedder if network and _has_network_of(file, network) else None
            self._shares_network = shared is not None
            self._embedder = shared or Embedder(arrays, BUILT_IN_FRONT_END)
            self._parts = Parts(coder.table, arrays["pitch_log_odds"], arrays["probe"])
            self._fusion, self._confidence = arrays["fusion"], arrays["confidence"]
            # Format 1 has neither of these, and a few clips are too few for the second.
            self._tract = TractModel(arrays["tract"]) if "tract" in arrays else None
            self._populations = None
            if "trait_means" in arrays:
                self._populations = Populations(arrays["trait_means"], arrays["trait_covariances"])

    def evidence(self, speech: Speech, embedding: Floats | None = None) -> Evidence:
        """`embedding` is that of `speech` by `network`, if the caller has it."""
        if embedding is None or not self._shares_network:
            embedding = self._embedder(speech.log_mel).embedding()
        cues = Cues.of(speech, self.coder.ubm, self._tract)
        return Evidence(self._parts.evidence(cues, embedding), cues)

    def verdict(self, evidence: Evidence) -> Verdict:
        cues, h = evidence.cues, decision_value(evidence.parts, self._fusion)
        terms = confidence_terms(h, cues.seconds, cues.voiced_share)
        return self._doubted(Verdict.from_log_odds(_mixed(terms, self._confidence)), cues)

    def codes_verdict(self, heard: Speech | Cues) -> Verdict:
        """The published method's gender, with a confidence that allows for an unusual voice."""
        cues = heard if isinstance(heard, Cues) else Cues.of(heard, self.coder.ubm, self._tract)
        evidence = code_evidence(self.coder.table, cues.codes)
        return self._doubted(self.coder.verdict(evidence, cues.seconds), cues)

    def _doubted(self, verdict: Verdict, cues: Cues) -> Verdict:
        if self._populations is None or verdict.gender == "unknown":
            return verdict
        chance = self._populations.chance_right(
            cues.traits, said_female=verdict.gender == "female", if_usual=verdict.confidence
        )
        return Verdict(verdict.gender, _rounded(min(chance, verdict.confidence)))
