"""Trains the fusion of the codes with other evidence, and its confidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from tembr.audio.clip_reader import ClipReader
from tembr.audio.conditions import CLEAN, Treatment
from tembr.core.errors import TembrError
from tembr.core.gender.code_table import CodeTable
from tembr.core.gender.cues import PARTS, PITCH_CODES, Cues, Parts
from tembr.core.gender.model import MIN_GENDER_SECONDS, CodeModel, confidence_terms, decision_value
from tembr.core.gender.tract import shifted_cepstra
from tembr.core.model_file import ModelFile
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.sound.speech import Speech
from tembr.core.spectrum import linear
from tembr.core.spectrum.linear import Moments
from tembr.core.types import Floats, Mask
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.manifest import Clip
from tembr.training.gender.fit_populations import fit_populations
from tembr.training.gender.fit_tract import fit_tract
from tembr.training.gender.labels import balance, fit_confidence, labelled, measured, treatments_for

_PITCH_CODE_PRIOR_FRAMES = 20
_PROBE_RIDGE, _WRONG_LABELS = 1.0, 0.02
# Much less, and the network has nearly all the say. It can fail in a condition that it never met.
_FUSION_SHRINKAGE = 0.6
_TRACT_CLIPS_PER_GENDER = 400
_FOLDS = 4


@dataclass(frozen=True)
class Heard:
    clip: Clip
    treatment: str
    cues: Cues
    embedding: Floats


def _is_female(heard: Sequence[Heard]) -> Mask:
    return np.array([each.clip.gender == "female" for each in heard])


def _fit_probe(embeddings: Floats, is_female: Mask) -> Floats:
    """Weights, then the bias: a logistic regression that allows for a few wrong labels."""
    gain = np.sqrt(embeddings.shape[1])
    x = np.column_stack([gain * embeddings, np.ones(len(embeddings))])
    signed, weights = x * np.where(is_female, 1, -1)[:, None], balance(is_female)

    def cost(w: Floats) -> tuple[float, Floats]:
        right, shrunk = expit(signed @ w), np.append(w[:-1], 0)
        labelled_so = _WRONG_LABELS + (1 - 2 * _WRONG_LABELS) * right
        pull = weights * (1 - 2 * _WRONG_LABELS) * right * (1 - right) / labelled_so
        value = _PROBE_RIDGE * shrunk @ shrunk - weights @ np.log(labelled_so)
        return float(value), 2 * _PROBE_RIDGE * shrunk - pull @ signed

    w = minimize(cost, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x
    return np.asarray(np.append(gain * w[:-1], w[-1]) / (np.abs(x @ w).mean() + 1e-12))


def _fit_parts(heard: Sequence[Heard], table: CodeTable) -> Parts:
    counts, is_female = np.zeros((2, PITCH_CODES)), _is_female(heard)
    for each, female in zip(heard, is_female, strict=True):
        counts[int(female)] += np.bincount(each.cues.pitch_codes, minlength=PITCH_CODES)
    counts *= counts.sum() / 2 / (counts.sum(axis=1, keepdims=True) + 1)
    male, female = np.log(counts + _PITCH_CODE_PRIOR_FRAMES)
    embeddings = np.array([each.embedding for each in heard])
    return Parts(table, female - male, _fit_probe(embeddings, is_female))


def _evidence_as_strangers(heard: Sequence[Heard]) -> Floats:
    """(heard, parts), each from parts that were fitted without its speaker."""
    speakers = sorted({(each.clip.gender, each.clip.speaker) for each in heard})
    fold_of = {speaker: index % _FOLDS for index, speaker in enumerate(speakers)}
    folds = np.array([fold_of[each.clip.gender, each.clip.speaker] for each in heard])
    evidence = np.zeros((len(heard), len(PARTS)))
    for fold in range(_FOLDS):
        others = [heard[row] for row in np.flatnonzero(folds != fold).tolist()]
        male, female = (
            np.concatenate([each.cues.codes for each in others if each.clip.gender == gender])
            for gender in ("male", "female")
        )
        parts = _fit_parts(others, CodeTable.count(male, female).pruned())
        for row in np.flatnonzero(folds == fold).tolist():
            evidence[row] = parts.evidence(heard[row].cues, heard[row].embedding)
    return evidence


def _fusion(evidence: Floats, is_female: Mask, without: str = "") -> Floats:
    """Weights for PARTS, then the bias."""
    used = np.array([part != without for part in PARTS])
    classes = [Moments.of(evidence[chosen][:, used]) for chosen in (~is_female, is_female)]
    sphere = np.eye(used.sum()) * (np.mean([own.covariance.diagonal() for own in classes]) + 1e-9)
    fitted = linear.fit(
        *(Moments(own.mean, own.covariance + _FUSION_SHRINKAGE * sphere) for own in classes)
    )
    fusion = np.zeros(len(PARTS) + 1)
    fusion[np.append(used, True)] = np.append(fitted.weights, fitted.bias)
    return fusion


def _fitted(
    train: Sequence[Heard], dev: Sequence[Heard], table: CodeTable
) -> tuple[dict[str, Floats], Floats]:
    """The file's arrays, and the decision values of `dev`."""
    parts, both = _fit_parts(train, table), [*train, *dev]
    on_dev = [parts.evidence(each.cues, each.embedding) for each in dev]
    evidence, is_female = np.vstack([_evidence_as_strangers(train), on_dev]), _is_female(both)
    fusion = _fusion(evidence, is_female)
    terms = np.array(
        [
            confidence_terms(decision_value(row, fusion), each.cues.seconds, each.cues.voiced_share)
            for row, each in zip(evidence, both, strict=True)
        ]
    )
    populations = fit_populations(
        np.array([each.cues.traits for each in both]), is_female, [each.treatment for each in both]
    )
    arrays = {
        "pitch_log_odds": parts.pitch_log_odds,
        "probe": parts.probe,
        "fusion": fusion,
        "fusion_without": np.array([_fusion(evidence, is_female, part) for part in PARTS]),
        "confidence": fit_confidence(terms, is_female),
    }
    if populations:
        arrays |= {"trait_means": populations.means, "trait_covariances": populations.covariances}
    return arrays, terms[len(train) :, 0]


def _spread_over(clips: Sequence[Clip], gender: str) -> list[Clip]:
    own = [clip for clip in clips if clip.gender == gender]
    return own[:: -(-len(own) // _TRACT_CLIPS_PER_GENDER)]


def _each_in_one_way(
    clips: Sequence[Clip], treatments: Sequence[Treatment], clip_reader: ClipReader
) -> Iterator[tuple[Clip, Treatment, Speech]]:
    for first, treatment in enumerate(treatments):
        own = clips[first :: len(treatments)]
        yield from clip_reader.each_way(own, [treatment], MIN_GENDER_SECONDS)


def fit_fusion(
    train: Sequence[Clip],
    dev: Sequence[Clip],
    clip_reader: ClipReader,
    models: tuple[CodeModel, VoiceprintModel],
    header: dict[str, Any],
) -> ModelFile:
    """The parts learn from `train`. Their weights come from speakers that they have not heard."""
    coder, network = models
    if network.front_end != BUILT_IN_FRONT_END:
        raise TembrError("invalid_model", "Gender needs a network from `tembr train voiceprint`.")
    train, dev, treatments = labelled(train), labelled(dev), treatments_for(clip_reader)
    few = _spread_over(train, "male") + _spread_over(train, "female")
    cepstra = {
        clip: shifted_cepstra(speech.log_mel[speech.is_speech])
        for clip, speech in clip_reader.each(few, CLEAN)
    }
    is_female = np.array([clip.gender == "female" for clip in labelled(list(cepstra))])
    tract = fit_tract(list(cepstra.values()), is_female, header["provenance"]["seed"])

    def heard(clip: Clip, treatment: Treatment, speech: Speech) -> Heard:
        embedding = network.embedder(speech.log_mel).embedding()
        return Heard(clip, treatment.name, Cues.of(speech, coder.ubm, tract), embedding)

    in_train = [heard(*each) for each in _each_in_one_way(train, [CLEAN, *treatments], clip_reader)]
    in_dev = [heard(*each) for each in clip_reader.each_way(dev, treatments, MIN_GENDER_SECONDS)]
    for own in (in_train, in_dev):
        labelled([each.clip for each in own])
    arrays, h = _fitted(in_train, in_dev, coder.table)
    errors = measured(h, _is_female(in_dev), header["provenance"]["dev_manifest"], treatments)
    return ModelFile.pack(
        "gender",
        {**header, "made_from": coder.file.fingerprint, "parts": PARTS, "measured": errors},
        {**network.embedder.arrays, **arrays, "tract": tract.log_densities},
    )
