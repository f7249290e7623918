"""Fits a voiceprint model's cohort and calibration from labelled recordings."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from tembr.audio.clip_reader import ClipReader
from tembr.audio.conditions import (
    CLEAN,
    Condition,
    Treatment,
    conditions_named,
    treatments_of,
)
from tembr.core.errors import TembrError
from tembr.core.model_file import ModelFile
from tembr.core.types import Floats
from tembr.core.voiceprint.calibration import (
    DEFAULT_FALSE_ACCEPT_RATE,
    Calibration,
    ImpostorQuantiles,
)
from tembr.core.voiceprint.decoy_witness import decoy_cosines
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.scoring import LikelihoodRatio, Scorer
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.manifest import Clip, by_speaker, with_roles
from tembr.progress import remark
from tembr.training.augment import Augmenter
from tembr.training.voiceprint.calibration_trials import (
    CalibrationTrials,
    Prints,
    cohort_of,
    trials_of,
)
from tembr.training.voiceprint.whole_rule import JudgedTrials, with_usual_excess

MOST_SPEAKERS, MOST_CLIPS_EACH = 500, 20
_FEWEST_SPEAKERS = 5
# Thresholds lie where impostors are rare, so the fit attends to that end.
_TARGET_PRIOR = 0.1
_RIDGE = 1e-4
# The shared conditions are many and only set thresholds, so they take fewer of the probes.
_SHARED_PROBES_EACH = 3


def _fit_llr(conditions: Sequence[CalibrationTrials]) -> LikelihoodRatio:
    """Logistic regression. The ridge pulls what the data cannot show to "no effect"."""
    targets = sum(int(trials.is_target.sum()) for trials in conditions)
    impostors = sum(int(trials.is_impostor.sum()) for trials in conditions)
    shift = np.log(_TARGET_PRIOR / (1 - _TARGET_PRIOR))
    ridge = np.full((2, 4, 4), _RIDGE) * np.array([3, 0.3])[:, None, None]
    ridge[:, 0, 0] /= 100

    def cost(flat: Floats) -> tuple[float, Floats]:
        parameters = flat.reshape(2, 4, 4)
        total, gradient = float(np.sum(ridge * parameters**2)), 2 * ridge * parameters
        ratio = LikelihoodRatio(*parameters)
        for trials in conditions:
            llrs = trials.scores(ratio)
            scaled = ratio.slopes(trials.probes.traits, trials.speakers.traits) * trials.z
            sign = np.where(trials.is_target, -1.0, 1.0)
            weights = trials.is_target * (_TARGET_PRIOR / targets)
            weights += trials.is_impostor * ((1 - _TARGET_PRIOR) / impostors)
            total += float(np.sum(weights * np.logaddexp(0, sign * (llrs + shift))))
            pull = weights * sign * expit(sign * (llrs + shift))
            gradient += (
                trials.probes.traits.T @ np.stack([pull * scaled, pull]) @ trials.speakers.traits
            )
        return total, gradient.ravel()

    found = minimize(cost, np.zeros(32), jac=True, method="L-BFGS-B", options={"maxiter": 150})
    return LikelihoodRatio(*found.x.reshape(2, 4, 4))


def fit_calibration(
    clips: Sequence[Clip],
    prints: Prints,
    conditions: Sequence[Condition],
    *,
    centres: Floats | None = None,
    landmarks: Floats | None = None,
) -> tuple[Calibration, dict[str, Any]]:
    """The calibration, and the error rates that it has on its own data."""
    speakers = list(by_speaker([clip for clip in clips if clip in prints[CLEAN]]).values())
    if len(speakers) < _FEWEST_SPEAKERS:
        detail = (
            f"Calibration needs speech of {_FEWEST_SPEAKERS} speakers or more, not {len(speakers)}."
        )
        raise TembrError("invalid_manifest", detail)
    cohort = cohort_of(
        speakers, prints, [each.probe for each in conditions if each.kind == "shared"]
    )
    cohort = cohort if centres is None else cohort.emptied(centres)
    trials = {}
    for each in conditions:
        if (made := trials_of(speakers, prints, cohort, each)) and made.of_enrolled().is_judged:
            trials[each] = made
        elif each.kind == "everyday":
            raise TembrError(
                "invalid_manifest",
                f"No trial is left in the {each.name} condition. Calibration needs speakers with "
                "two or more clips of a few seconds, and groups of two or more speakers.",
            )
    everyday = [own for each, own in trials.items() if each.kind == "everyday"]
    enrolled = {each.name: own.of_enrolled() for each, own in trials.items()}
    ratio, clean = _fit_llr([own.of_enrolled() for own in everyday]), enrolled["clean"]
    impostors = ImpostorQuantiles.fit(
        [own.scores(ratio)[own.is_impostor] for own in everyday], clean.speaker_pairs
    )
    decoy_cosine = decoy_cosines(clean.probes, clean.speakers)[clean.is_impostor].mean()
    owner_score = np.quantile(clean.scores(ratio)[clean.is_target], 0.25)
    calibration = Calibration(
        Scorer(cohort.cohort, ratio),
        impostors,
        usual_impostors=impostors,
        usual_decoy_cosine=round(float(decoy_cosine), 4),
        usual_gallery_excess=0,
        usual_owner_score=round(float(owner_score), 4),
        landmarks=landmarks,
    )
    rate = max(DEFAULT_FALSE_ACCEPT_RATE, impostors.finest_rate)
    judged = {name: JudgedTrials(own, calibration, rate) for name, own in enrolled.items()}
    calibration = with_usual_excess(calibration, judged.values())
    measured = {
        "speakers": len(speakers),
        "false_accept_rate": rate,
        "finest_false_accept_rate": calibration.impostors.finest_rate,
        "conditions": {name: own.figures(calibration) for name, own in judged.items()},
    }
    return calibration, measured


def _at_most(speakers: Iterable[list[Clip]], enrolments: int, probes: int) -> list[Clip]:
    return [
        clip
        for own in speakers
        for role, most in (("enrol", enrolments), ("probe", probes))
        for clip in [clip for clip in own if clip.role == role][:most]
    ]


def _bounded(clips: Sequence[Clip]) -> list[Clip]:
    """Trials grow with the square of the manifest, so a large one is sampled."""
    speakers = list(by_speaker(clips).values())
    drawn = random.Random(0).sample(speakers, min(len(speakers), MOST_SPEAKERS))
    kept = _at_most(drawn, MOST_CLIPS_EACH, MOST_CLIPS_EACH)
    if len(kept) < len(clips):
        remark(
            f"Using {len(kept)} of {len(clips)} clips: up to {MOST_SPEAKERS} speakers, "
            f"and {MOST_CLIPS_EACH} clips of each in each role."
        )
    return kept


def _prints(
    model: VoiceprintModel,
    clips: Sequence[Clip],
    conditions: Sequence[Condition],
    clip_reader: ClipReader,
) -> Prints:
    prints: dict[Treatment, dict[Clip, Voiceprint]] = {
        each: {} for each in treatments_of(conditions)
    }
    for_enrolment = {each.enrolment for each in conditions}
    fewer = _at_most(by_speaker(clips).values(), MOST_CLIPS_EACH, _SHARED_PROBES_EACH)
    for kind, chosen in (("everyday", clips), ("shared", fewer)):
        treatments = treatments_of([each for each in conditions if each.kind == kind])
        for clip, treatment, speech in clip_reader.each_way(chosen, treatments):
            enrols = clip.role == "enrol" and treatment in for_enrolment
            prints[treatment][clip] = model.voiceprint(speech, with_decoys=enrols)
    return prints


def calibrated(
    model: VoiceprintModel,
    clips: Sequence[Clip],
    clip_reader: ClipReader,
    source: str,
    *,
    centres: Floats | None = None,
) -> ModelFile:
    """A copy of the model's file, with a cohort and calibration fitted on these clips.

    With `centres` it has those and no cohort, and so holds no vector of these speakers.
    """
    clips = _bounded(with_roles(clips))
    if not clip_reader.noises:
        rng = np.random.default_rng(0)
        clip_reader = replace(
            clip_reader, noises=[Augmenter(()).hiss(80_000, rng) for _ in range(24)]
        )
    available = conditions_named(["all"], clip_reader.noises)
    conditions = [each for each in available if each.kind in ("everyday", "shared")]
    calibration, measured = fit_calibration(
        clips,
        _prints(model, clips, conditions, clip_reader),
        conditions,
        centres=centres,
        landmarks=model.file.arrays.get("landmarks"),
    )
    return calibration.written_into(model.file, {"measured": {"on": source, **measured}})
