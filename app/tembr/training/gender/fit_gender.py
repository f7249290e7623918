"""Trains both gender methods: the published codes, and their fusion with other evidence."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from tembr.audio.clip_reader import ClipReader
from tembr.audio.conditions import CLEAN, ONE_SECOND, PHONE, Treatment
from tembr.core.errors import TembrError
from tembr.core.gender.code_table import CodeTable
from tembr.core.gender.mfcc import MFCC_FRONT_END
from tembr.core.gender.model import (
    MIN_GENDER_SECONDS,
    PARTS,
    PITCH_CODES,
    CodeModel,
    Cues,
    Parts,
    code_evidence,
    confidence_terms,
    speech_cepstra,
)
from tembr.core.model_file import ModelFile
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.spectrum import linear
from tembr.core.spectrum.linear import Moments
from tembr.core.types import Floats, Mask
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.manifest import Clip
from tembr.training.gender.fit_tree import fit_tree

_DEV_TREATMENTS: tuple[Treatment, ...] = (CLEAN, PHONE, ONE_SECOND)
_PITCH_CODE_PRIOR_FRAMES = 20
_PROBE_RIDGE, _WRONG_LABELS = 0.025, 0.02
_FUSION_SHRINKAGE = 0.01


def labelled(clips: Sequence[Clip]) -> list[Clip]:
    kept = [clip for clip in clips if clip.gender]
    if min(sum(clip.gender == gender for clip in kept) for gender in ("male", "female")) < 2:
        detail = "Gender needs a `gender` column with two or more male and female clips."
        raise TembrError("invalid_manifest", detail)
    return kept


def _balance(is_female: Mask) -> Floats:
    return np.asarray(0.5 / np.where(is_female, is_female.sum(), (~is_female).sum()))


def _fit_confidence(evidence: Floats, seconds: Sequence[float], is_female: Mask) -> Floats:
    """Logistic regression through zero, so that the confidence never overturns the decision."""
    scale = np.abs(evidence).mean() + 1e-12
    terms = np.array(
        [confidence_terms(*row) for row in zip(evidence / scale, seconds, strict=True)]
    )
    signed, weights = terms * np.where(is_female, 1, -1)[:, None], _balance(is_female)
    found = minimize(
        lambda w: weights @ np.logaddexp(0, -signed @ w) + 1e-5 * w @ w,
        np.ones(2),
        bounds=[(1e-3, None), (0, None)],
    )
    return np.asarray(found.x / scale)


def _measured(evidence: Floats, is_female: Mask, source: str) -> dict[str, Any]:
    return {
        "on": f"{source}, as recorded, by phone and cut to one second",
        "male_error": round(float(np.mean(evidence[~is_female] >= 0)), 4),
        "female_error": round(float(np.mean(evidence[is_female] <= 0)), 4),
    }


def fit_codes(
    train: Sequence[Clip], dev: Sequence[Clip], clip_reader: ClipReader, header: dict[str, Any]
) -> tuple[ModelFile, ModelFile]:
    """The tree learns from every clip, and the table from those with a gender."""
    labelled(train)
    dev = labelled(dev)
    cepstra = {
        clip: speech_cepstra(speech.narrow_samples, speech.is_speech)
        for clip, speech in clip_reader.each(train, CLEAN)
    }
    labelled(list(cepstra))
    ubm = fit_tree(np.concatenate(list(cepstra.values())), seed=header["provenance"]["seed"])
    male, female = (
        np.concatenate(
            [ubm.codes(frames) for clip, frames in cepstra.items() if clip.gender == gender]
        )
        for gender in ("male", "female")
    )
    table = CodeTable.count(male, female).pruned()
    rows = [
        (
            code_evidence(
                table, ubm.codes(speech_cepstra(speech.narrow_samples, speech.is_speech))
            ),
            speech.seconds,
            clip.gender == "female",
        )
        for treatment in _DEV_TREATMENTS
        for clip, speech in clip_reader.each(dev, treatment, at_least=MIN_GENDER_SECONDS)
    ]
    evidence, seconds, is_female = (np.array(column) for column in zip(*rows, strict=True))
    ubm_file = ModelFile.pack(
        "tree_ubm", {**header, "front_end": asdict(MFCC_FRONT_END)}, asdict(ubm)
    )
    measured = _measured(evidence, is_female, header["provenance"]["dev_manifest"])
    table_file = ModelFile.pack(
        "code_table",
        {**header, "made_from": ubm_file.fingerprint, "measured": measured},
        {**asdict(table), "confidence": _fit_confidence(evidence, list(seconds), is_female)},
    )
    return ubm_file, table_file


def _fit_probe(embeddings: Floats, is_female: Mask) -> Floats:
    """Weights, then the bias: a logistic regression that allows for a few wrong labels."""
    gain = np.sqrt(embeddings.shape[1])
    x = np.column_stack([gain * embeddings, np.ones(len(embeddings))])
    signed, weights = x * np.where(is_female, 1, -1)[:, None], _balance(is_female)

    def cost(w: Floats) -> tuple[float, Floats]:
        right, shrunk = expit(signed @ w), np.append(w[:-1], 0)
        labelled_so = _WRONG_LABELS + (1 - 2 * _WRONG_LABELS) * right
        pull = weights * (1 - 2 * _WRONG_LABELS) * right * (1 - right) / labelled_so
        value = _PROBE_RIDGE * shrunk @ shrunk - weights @ np.log(labelled_so)
        return float(value), 2 * _PROBE_RIDGE * shrunk - pull @ signed

    w = minimize(cost, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x
    return np.asarray(np.append(gain * w[:-1], w[-1]) / (np.abs(x @ w).mean() + 1e-12))


def _fit_parts(cues: Sequence[Cues], is_female: Mask, table: CodeTable) -> Parts:
    counts = np.zeros((2, PITCH_CODES))
    for each, female in zip(cues, is_female, strict=True):
        counts[int(female)] += np.bincount(each.pitch_codes, minlength=PITCH_CODES)
    counts *= counts.sum() / 2 / (counts.sum(axis=1, keepdims=True) + 1)
    male, female = np.log(counts + _PITCH_CODE_PRIOR_FRAMES)
    embeddings = np.array([each.embedding for each in cues])
    return Parts(table, female - male, _fit_probe(embeddings, is_female))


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


def fit_fusion(
    train: Sequence[Clip],
    dev: Sequence[Clip],
    clip_reader: ClipReader,
    models: tuple[CodeModel, VoiceprintModel],
    header: dict[str, Any],
) -> ModelFile:
    """The parts learn from `train`. They are too sure of it, so their weights come from `dev`."""
    coder, network = models
    if network.front_end != BUILT_IN_FRONT_END:
        raise TembrError("invalid_model", "Gender needs a network from `tembr train voiceprint`.")
    train, dev = labelled(train), labelled(dev)

    def hear(
        clips: Sequence[Clip], treatments: Sequence[Treatment]
    ) -> tuple[list[Cues], list[float], Mask]:
        cues, seconds, is_female = [], [], []
        for treatment in treatments:
            for clip, speech in clip_reader.each(clips, treatment, at_least=MIN_GENDER_SECONDS):
                cues.append(
                    Cues.of(
                        speech.narrow_samples,
                        speech.log_mel,
                        speech.is_speech,
                        coder,
                        network.embedder,
                    )
                )
                seconds.append(speech.seconds)
                is_female.append(clip.gender == "female")
        return cues, seconds, np.array(is_female)

    cues, _, is_female = hear(train, (CLEAN, PHONE))
    parts = _fit_parts(cues, is_female, coder.table)
    cues, seconds, is_female = hear(dev, _DEV_TREATMENTS)
    evidence = np.array([parts.evidence(each) for each in cues])
    fusion = _fusion(evidence, is_female)
    h = evidence @ fusion[:-1] + fusion[-1]
    measured = _measured(h, is_female, header["provenance"]["dev_manifest"])
    return ModelFile.pack(
        "gender",
        {**header, "made_from": coder.file.fingerprint, "parts": PARTS, "measured": measured},
        {
            **network.embedder.arrays,
            "pitch_log_odds": parts.pitch_log_odds,
            "probe": parts.probe,
            "fusion": fusion,
            "fusion_without": np.array([_fusion(evidence, is_female, part) for part in PARTS]),
            "confidence": _fit_confidence(h, seconds, is_female),
        },
    )
