"""Fits a voiceprint model's cohort and calibration from labelled recordings."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from tembr.audio.clip_reader import ClipReader
from tembr.audio.conditions import CLEAN, CONDITIONS, treatments_of
from tembr.core.errors import TembrError
from tembr.core.metrics import Ranking
from tembr.core.model_file import ModelFile
from tembr.core.types import Floats
from tembr.core.voiceprint.calibration import (
    DEFAULT_FALSE_ACCEPT_RATE,
    Calibration,
    ImpostorQuantiles,
)
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.scoring import LikelihoodRatio, Scorer
from tembr.manifest import Clip, by_speaker, with_roles
from tembr.progress import remark
from tembr.training.augment import Augmenter
from tembr.training.voiceprint.calibration_trials import (
    CalibrationTrials,
    Prints,
    cohort_of,
    trials_of,
)

MOST_SPEAKERS, MOST_PROBES_EACH = 500, 20
_FEWEST_SPEAKERS = 5
# Thresholds lie where impostors are rare, so the fit attends to that end.
_TARGET_PRIOR = 0.1
_RIDGE = 1e-4
CALIBRATED = list(CONDITIONS.values())[:10]


def _fit_llr(conditions: Sequence[CalibrationTrials]) -> LikelihoodRatio:
    """Logistic regression. The ridge pulls what the data cannot show to "no effect"."""
    targets = sum(int(trials.is_target.sum()) for trials in conditions)
    impostors = sum(int(trials.is_impostor.sum()) for trials in conditions)
    if not targets or not impostors:
        raise TembrError(
            "invalid_manifest",
            "Calibration needs speakers with two or more clips, "
            "and groups of two or more speakers.",
        )
    shift = np.log(_TARGET_PRIOR / (1 - _TARGET_PRIOR))
    ridge = np.full((2, 4, 4), _RIDGE) * np.array([3, 0.3])[:, None, None]
    ridge[:, 0, 0] /= 100

    def cost(flat: Floats) -> tuple[float, Floats]:
        parameters = flat.reshape(2, 4, 4)
        total, gradient = float(np.sum(ridge * parameters**2)), 2 * ridge * parameters
        ratio = LikelihoodRatio(*parameters)
        for trials in conditions:
            llrs = trials.scores(ratio)
            scaled = ratio.slopes(trials.probe_traits, trials.speaker_traits) * trials.z
            sign = np.where(trials.is_target, -1.0, 1.0)
            weights = trials.is_target * (_TARGET_PRIOR / targets)
            weights += trials.is_impostor * ((1 - _TARGET_PRIOR) / impostors)
            total += float(np.sum(weights * np.logaddexp(0, sign * (llrs + shift))))
            pull = weights * sign * expit(sign * (llrs + shift))
            gradient += (
                trials.probe_traits.T @ np.stack([pull * scaled, pull]) @ trials.speaker_traits
            )
        return total, gradient.ravel()

    found = minimize(cost, np.zeros(32), jac=True, method="L-BFGS-B", options={"maxiter": 150})
    return LikelihoodRatio(*found.x.reshape(2, 4, 4))


def _expected(trials: CalibrationTrials, llrs: Floats, threshold: float) -> dict[str, float]:
    counted = trials.is_target | trials.is_impostor
    ranking = Ranking(llrs[counted], trials.is_target[counted])
    misses = np.sum(llrs[trials.is_target] < threshold) / max(trials.is_target.sum(), 1)
    return {
        "eer": round(ranking.equal_error_rate(), 4),
        "cllr": round(ranking.cllr()[0], 3),
        "verify_false_reject": round(float(misses), 4),
        "verify_false_accept": round(float(np.mean(llrs[trials.is_impostor] >= threshold)), 4),
    }


def fit_calibration(clips: Sequence[Clip], prints: Prints) -> tuple[Calibration, dict[str, Any]]:
    """The calibration, and the error rates that it has on its own data."""
    speakers = list(by_speaker([clip for clip in clips if clip in prints[CLEAN]]).values())
    if len(speakers) < _FEWEST_SPEAKERS:
        detail = (
            f"Calibration needs speech of {_FEWEST_SPEAKERS} speakers or more, not {len(speakers)}."
        )
        raise TembrError("invalid_manifest", detail)
    cohort = cohort_of(speakers, prints)
    conditions = {each.name: trials_of(speakers, prints, cohort, each) for each in CALIBRATED}
    ratio = _fit_llr([trials.of_enrolled() for trials in conditions.values()])
    llrs = {name: trials.scores(ratio) for name, trials in conditions.items()}
    pairs = conditions["clean"].speaker_pairs
    tail = ImpostorQuantiles.fit(
        [llrs[name][each.is_impostor] for name, each in conditions.items()], pairs
    )
    rate = max(DEFAULT_FALSE_ACCEPT_RATE, tail.finest_rate)
    threshold = tail.threshold(rate, 1).score
    measured = {
        "speakers": len(speakers),
        "false_accept_rate": rate,
        "finest_false_accept_rate": tail.finest_rate,
        "conditions": {name: _expected(conditions[name], llrs[name], threshold) for name in llrs},
    }
    return Calibration(Scorer(cohort.cohort, ratio), tail), measured


def _bounded(clips: Sequence[Clip]) -> list[Clip]:
    """Trials grow with the square of the manifest, so a large one is sampled."""
    kept, speakers = [], list(by_speaker(clips).values())
    for own in random.Random(0).sample(speakers, min(len(speakers), MOST_SPEAKERS)):
        for role in ("enrol", "probe"):
            kept += [clip for clip in own if clip.role == role][:MOST_PROBES_EACH]
    if len(kept) < len(clips):
        remark(
            f"Using {len(kept)} of {len(clips)} clips: up to {MOST_SPEAKERS} speakers, "
            f"and {MOST_PROBES_EACH} clips of each in each role."
        )
    return kept


def calibrated(
    model: VoiceprintModel, clips: Sequence[Clip], clip_reader: ClipReader, source: str
) -> ModelFile:
    """A copy of the model's file, with a cohort and calibration fitted on these clips."""
    clips = _bounded(with_roles(clips))
    if not clip_reader.noises:
        rng = np.random.default_rng(0)
        clip_reader = replace(
            clip_reader, noises=[Augmenter(()).hiss(80_000, rng) for _ in range(24)]
        )
    prints = {
        treatment: {
            clip: model.voiceprint(speech) for clip, speech in clip_reader.each(clips, treatment)
        }
        for treatment in treatments_of(CALIBRATED)
    }
    calibration, measured = fit_calibration(clips, prints)
    return calibration.written_into(model.file, {"measured": {"on": source, **measured}})
