"""Fits a voiceprint model's cohort and calibration from labelled recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from tembr.audio.listener import Listener, Treatment
from tembr.core.calibration import DEFAULT_FALSE_ACCEPT_RATE, Calibration, Tail
from tembr.core.errors import TembrError
from tembr.core.metrics import Ranking
from tembr.core.model_file import ModelFile
from tembr.core.scoring import SKIPPED_NEAREST, SMALLEST_DEVIATION, Scorer
from tembr.core.types import Floats, Integers, Mask
from tembr.core.voiceprint import Voiceprint, VoiceprintModel, traits_of, unit
from tembr.manifest import Clip, by_speaker, with_roles
from tembr.progress import remark
from tembr.training.augment import Augmenter

Prints = Mapping[Treatment, Mapping[Clip, Voiceprint]]

TREATMENTS: tuple[Treatment, ...] = ("clean", "phone", "noisy", "short", "shortest")
_COHORT_TREATMENTS = TREATMENTS[:3]
# Name: how the enrolment is heard, from how many clips at most, and how the probe is heard.
_CONDITIONS: dict[str, tuple[Treatment, int | None, Treatment]] = {
    "clean": ("clean", None, "clean"),
    "phone": ("clean", None, "phone"),
    "noisy": ("clean", None, "noisy"),
    "short": ("clean", None, "short"),
    "one-second": ("clean", None, "shortest"),
    "both-phone": ("phone", None, "phone"),
    "both-noisy": ("noisy", None, "noisy"),
    "phone-enrolment": ("phone", None, "clean"),
    "noisy-enrolment": ("noisy", None, "clean"),
    "one-clip-enrolment": ("clean", 1, "clean"),
}
MOST_SPEAKERS, MOST_PROBES_EACH = 500, 20
_FEWEST_SPEAKERS = 5
_NEAREST_SHARE, _FEWEST_NEAREST = 0.15, 50
# Thresholds lie where impostors are rare, so the fit attends to that end.
_TARGET_PRIOR = 0.1
_RIDGE = 1e-4


@dataclass(frozen=True)
class _Cohort:
    centre: Floats
    members: Floats  # (members, dimensions)
    owners: Integers  # (members,): each one's speaker
    nearest: int

    def directions(self, prints: Sequence[Voiceprint]) -> Floats:
        return unit(np.array([each.embedding for each in prints]) - self.centre)

    def normalised(
        self, cosines: Floats, directions: Floats, own: Integers, others: Integers
    ) -> Floats:
        """One side's term of S-norm, with both speakers of each trial kept out of the cohort."""
        result = np.empty_like(cosines)
        for row, near in enumerate(directions @ self.members.T):
            near[self.owners == own[row]] = -np.inf
            order = np.argsort(-near)[: SKIPPED_NEAREST + self.nearest + len(_COHORT_TREATMENTS)]
            allowed = self.owners[order] != others[:, None]
            rank = allowed.cumsum(axis=1) - SKIPPED_NEAREST
            weights = (allowed & (rank > 0) & (rank <= self.nearest)) / self.nearest
            mean = weights @ near[order]
            variance = np.maximum(weights @ near[order] ** 2 - mean**2, SMALLEST_DEVIATION**2)
            result[row] = (cosines[row] - mean) / np.sqrt(variance)
        return result


@dataclass(frozen=True)
class _Trials:
    """One condition. The matrices are (probes, speakers)."""

    z: Floats
    probe_traits: Floats
    speaker_traits: Floats
    is_target: Mask
    is_impostor: Mask
    enrolled: Mask  # (speakers,): false for a stranger, who can only give impostor trials

    def llrs(self, slope: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """The scores, and their part that the slope scales."""
        scaled = self.z * np.exp(self.probe_traits.T @ slope @ self.speaker_traits)
        return scaled + self.probe_traits.T @ offset @ self.speaker_traits, scaled

    def of_enrolled(self) -> "_Trials":
        own = self.enrolled
        return _Trials(
            self.z[:, own],
            self.probe_traits,
            self.speaker_traits[:, own],
            self.is_target[:, own],
            self.is_impostor[:, own],
            own[own],
        )


def _cohort(speakers: list[list[Clip]], prints: Prints) -> _Cohort:
    members = [
        (owner, Voiceprint.joined(heard).embedding)
        for treatment in _COHORT_TREATMENTS
        for owner, clips in enumerate(speakers)
        if (heard := [prints[treatment][clip] for clip in clips if clip in prints[treatment]])
    ]
    owners, embeddings = (np.array(column) for column in zip(*members, strict=True))
    centre = embeddings.mean(axis=0)
    # In a small cohort, a few members that resemble a speaker must not set the whole scale.
    usable = len(members) - 2 * len(_COHORT_TREATMENTS) - SKIPPED_NEAREST
    nearest = max(round(_NEAREST_SHARE * len(members)), min(_FEWEST_NEAREST, usable), 2)
    return _Cohort(centre, unit(embeddings - centre), owners, nearest)


def _trials(speakers: list[list[Clip]], prints: Prints, cohort: _Cohort, condition: str) -> _Trials:
    enrol_as, most_clips, probe_as = _CONDITIONS[condition]
    enrolments, probes = [], []
    for index, clips in enumerate(speakers):
        enrolling = [clip for clip in clips if clip.role == "enrol"]
        sources = (enrolling or clips[:3])[:most_clips]
        if heard := [prints[enrol_as][clip] for clip in sources if clip in prints[enrol_as]]:
            enrolments.append((index, Voiceprint.joined(heard), bool(enrolling)))
        probing = [clip for clip in clips if clip.role == "probe" and clip in prints[probe_as]]
        probes += [(index, prints[probe_as][clip]) for clip in probing]
    if not probes or not enrolments:
        detail = f"No trial is left in the {condition} condition. Use clips with more speech."
        raise TembrError("invalid_manifest", detail)
    claimed, talker = np.array([row[0] for row in enrolments]), np.array([row[0] for row in probes])
    speaker_prints, probe_prints = [row[1] for row in enrolments], [row[1] for row in probes]
    enrolled = np.array([row[2] for row in enrolments])
    left, right = cohort.directions(probe_prints), cohort.directions(speaker_prints)
    cosines = left @ right.T
    z = cohort.normalised(cosines, left, talker, claimed)
    z += cohort.normalised(cosines.T, right, claimed, talker).T
    groups = np.array([clips[0].group for clips in speakers])
    same = talker[:, None] == claimed
    alike = groups[talker][:, None] == groups[claimed]
    traits = traits_of(probe_prints), traits_of(speaker_prints)
    return _Trials(z, *traits, same & enrolled, alike & ~same, enrolled)


def _fit_llr(conditions: Sequence[_Trials]) -> tuple[Floats, Floats]:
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
        for trials in conditions:
            llrs, scaled = trials.llrs(*parameters)
            sign = np.where(trials.is_target, -1.0, 1.0)
            weights = trials.is_target * (_TARGET_PRIOR / targets)
            weights += trials.is_impostor * ((1 - _TARGET_PRIOR) / impostors)
            total += float(np.sum(weights * np.logaddexp(0, sign * (llrs + shift))))
            pull = weights * sign * expit(sign * (llrs + shift))
            gradient += (
                trials.probe_traits @ np.stack([pull * scaled, pull]) @ trials.speaker_traits.T
            )
        return total, gradient.ravel()

    found = minimize(cost, np.zeros(32), jac=True, method="L-BFGS-B", options={"maxiter": 150})
    slope, offset = found.x.reshape(2, 4, 4)
    return slope, offset


def _expected(trials: _Trials, llrs: Floats, threshold: float) -> dict[str, float]:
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
    speakers = list(by_speaker([clip for clip in clips if clip in prints["clean"]]).values())
    if len(speakers) < _FEWEST_SPEAKERS:
        detail = (
            f"Calibration needs speech of {_FEWEST_SPEAKERS} speakers or more, not {len(speakers)}."
        )
        raise TembrError("invalid_manifest", detail)
    cohort = _cohort(speakers, prints)
    conditions = {name: _trials(speakers, prints, cohort, name) for name in _CONDITIONS}
    slope, offset = _fit_llr([trials.of_enrolled() for trials in conditions.values()])
    llrs = {name: trials.llrs(slope, offset)[0] for name, trials in conditions.items()}
    sizes = np.unique([own[0].group for own in speakers], return_counts=True)[1]
    pairs = int(np.sum(sizes * (sizes - 1) // 2))
    tail = Tail.fit([llrs[name][each.is_impostor] for name, each in conditions.items()], pairs)
    rate = max(DEFAULT_FALSE_ACCEPT_RATE, tail.finest_rate)
    threshold = tail.threshold(rate, 1).score
    measured = {
        "speakers": len(speakers),
        "false_accept_rate": rate,
        "finest_false_accept_rate": tail.finest_rate,
        "conditions": {name: _expected(conditions[name], llrs[name], threshold) for name in llrs},
    }
    return Calibration(
        Scorer(cohort.centre, cohort.members, cohort.nearest, slope, offset), tail
    ), measured


def _bounded(clips: Sequence[Clip]) -> list[Clip]:
    """Trials grow with the square of the manifest, so a large one is sampled."""
    kept = []
    for own in islice(by_speaker(clips).values(), MOST_SPEAKERS):
        for role in ("enrol", "probe"):
            kept += [clip for clip in own if clip.role == role][:MOST_PROBES_EACH]
    if len(kept) < len(clips):
        remark(
            f"Using {len(kept)} of {len(clips)} clips: up to {MOST_SPEAKERS} speakers, "
            f"and {MOST_PROBES_EACH} clips of each in each role."
        )
    return kept


def calibrated(
    model: VoiceprintModel, clips: Sequence[Clip], listener: Listener, source: str
) -> ModelFile:
    """A copy of the model's file, with a cohort and calibration fitted on these clips."""
    clips = _bounded(with_roles(clips))
    if not listener.noises:
        rng = np.random.default_rng(0)
        listener = replace(listener, noises=[Augmenter(()).hiss(80_000, rng) for _ in range(24)])
    prints = {
        treatment: {
            clip: speech.voiceprint(model) for clip, speech in listener.each(clips, treatment)
        }
        for treatment in TREATMENTS
    }
    calibration, measured = fit_calibration(clips, prints)
    return calibration.written_into(model.file, {"measured": {"on": source, **measured}})
