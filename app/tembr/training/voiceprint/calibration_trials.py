"""The trials that a calibration is fitted on, scored as if their speakers were new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tembr.audio.clip_reader import Treatment
from tembr.core.errors import TembrError
from tembr.core.types import Floats, Integers, Mask
from tembr.core.voiceprint.model import Voiceprint, traits_of
from tembr.core.voiceprint.scoring import (
    NARROWNESS,
    SKIPPED_NEAREST,
    SMALLEST_DEVIATION,
    centred,
    nearest_of,
)
from tembr.manifest import Clip

Prints = Mapping[Treatment, Mapping[Clip, Voiceprint]]

TREATMENTS: tuple[Treatment, ...] = ("clean", "phone", "noisy", "short", "shortest")
_COHORT_TREATMENTS = TREATMENTS[:3]
# Name: how the enrolment is heard, from how many clips at most, and how the probe is heard.
CONDITIONS: dict[str, tuple[Treatment, int | None, Treatment]] = {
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
_NEAREST_SHARE, _FEWEST_NEAREST = 0.15, 50


@dataclass(frozen=True)
class Cohort:
    centres: Floats
    members: Floats  # (members, dimensions)
    owners: Integers  # (members,): each one's speaker
    nearest: int

    @cached_property
    def usual(self) -> Floats:
        """1/σ and μ/σ of a typical member among the other speakers."""
        cosines = np.where(self.owners[:, None] == self.owners, -1, self.members @ self.members.T)
        nearest = nearest_of(cosines, self.nearest)
        deviation = max(nearest.std(axis=1).mean(), SMALLEST_DEVIATION)
        return np.array([1 / deviation, nearest.mean() / deviation])

    def directions(self, prints: Sequence[Voiceprint]) -> Floats:
        return centred(
            np.array([each.embedding for each in prints]), traits_of(prints), self.centres
        )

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
        return np.asarray((result + cosines * self.usual[0] - self.usual[1]) / 2)


@dataclass(frozen=True)
class CalibrationTrials:
    """One condition. The matrices are (probes, speakers)."""

    z: Floats
    probe_traits: Floats
    speaker_traits: Floats
    is_target: Mask
    is_impostor: Mask
    enrolled: Mask  # (speakers,): false for a stranger, who can only give impostor trials
    speaker_pairs: int  # the distinct pairs of people in the impostor trials

    def llrs(self, slope: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """The scores, and their part that the slope scales."""
        scaled = self.z * np.exp(self.probe_traits.T @ slope @ self.speaker_traits)
        return scaled + self.probe_traits.T @ offset @ self.speaker_traits, scaled

    def of_enrolled(self) -> "CalibrationTrials":
        own = self.enrolled
        return CalibrationTrials(
            self.z[:, own],
            self.probe_traits,
            self.speaker_traits[:, own],
            self.is_target[:, own],
            self.is_impostor[:, own],
            own[own],
            self.speaker_pairs,
        )


def cohort_of(speakers: list[list[Clip]], prints: Prints) -> Cohort:
    members = [
        (owner, Voiceprint.joined(heard))
        for treatment in _COHORT_TREATMENTS
        for owner, clips in enumerate(speakers)
        if (heard := [prints[treatment][clip] for clip in clips if clip in prints[treatment]])
    ]
    owners, joined = np.array([owner for owner, _ in members]), [each for _, each in members]
    embeddings, traits = np.array([each.embedding for each in joined]), traits_of(joined)
    # The added share makes a bandwidth that no recording has take the mean of all.
    shares = np.stack([1 - traits[NARROWNESS], traits[NARROWNESS]]) + 1 / len(members)
    centres = shares @ embeddings / shares.sum(axis=1, keepdims=True)
    # In a small cohort, a few members that resemble a speaker must not set the whole scale.
    usable = len(members) - 2 * len(_COHORT_TREATMENTS) - SKIPPED_NEAREST
    nearest = max(round(_NEAREST_SHARE * len(members)), min(_FEWEST_NEAREST, usable), 2)
    return Cohort(centres, centred(embeddings, traits, centres).astype(np.float32), owners, nearest)


def trials_of(
    speakers: list[list[Clip]], prints: Prints, cohort: Cohort, condition: str
) -> CalibrationTrials:
    enrol_as, most_clips, probe_as = CONDITIONS[condition]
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
    rows, columns = np.nonzero(alike & ~same)
    met = np.zeros((len(speakers), len(speakers)), bool)
    met[talker[rows], claimed[columns]] = True
    pairs = int((met | met.T).sum()) // 2
    return CalibrationTrials(z, *traits, same & enrolled, alike & ~same, enrolled, pairs)
