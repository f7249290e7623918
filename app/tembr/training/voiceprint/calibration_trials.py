"""The trials that a calibration is fitted on, scored as if their speakers were new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from tembr.audio.conditions import CLEAN, NOISY, PHONE, Condition, Treatment
from tembr.core.errors import TembrError
from tembr.core.types import Floats, Integers, Mask
from tembr.core.voiceprint.scoring import (
    SKIPPED_NEAREST,
    Cohort,
    LikelihoodRatio,
    centred,
    nearest_moments,
    s_norm,
)
from tembr.core.voiceprint.voiceprint import Voiceprint, traits_of
from tembr.manifest import Clip

Prints = Mapping[Treatment, Mapping[Clip, Voiceprint]]

_COHORT_TREATMENTS = (CLEAN, PHONE, NOISY)
_NEAREST_SHARE, _FEWEST_NEAREST = 0.15, 50
_FOLDS = 6


@dataclass(frozen=True)
class OwnedCohort:
    """A cohort of the calibration's own speakers."""

    cohort: Cohort
    owners: Integers  # (members,): each one's speaker

    def _without(self, folds: tuple[int, int]) -> Cohort:
        kept = ~np.isin(self.owners % _FOLDS, folds)
        nearest = max(round(self.cohort.nearest * kept.mean()), 2)
        return replace(self.cohort, members=self.cohort.members[kept], nearest=nearest)

    def s_norm(
        self, probes: Sequence[tuple[int, Voiceprint]], enrolled: Sequence[tuple[int, Voiceprint]]
    ) -> Floats:
        """Of (speaker, voiceprint) pairs, with both speakers of each trial out of the cohort."""
        z = np.empty((len(probes), len(enrolled)))
        for folds in combinations_with_replacement(range(_FOLDS), 2):
            cohort = self._without(folds)
            for probe_fold, enrolled_fold in {folds, folds[::-1]}:
                rows, columns = _in_fold(probes, probe_fold), _in_fold(enrolled, enrolled_fold)
                z[np.ix_(rows, columns)] = s_norm(
                    cohort.normalised([probes[row][1] for row in rows]),
                    cohort.normalised([enrolled[column][1] for column in columns]),
                )
        return z


def _in_fold(side: Sequence[tuple[int, Voiceprint]], fold: int) -> list[int]:
    return [row for row, (speaker, _) in enumerate(side) if speaker % _FOLDS == fold]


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

    def scores(self, ratio: LikelihoodRatio) -> Floats:
        return ratio(self.z, self.probe_traits, self.speaker_traits)

    def of_enrolled(self) -> "CalibrationTrials":
        own = self.enrolled
        return CalibrationTrials(
            self.z[:, own],
            self.probe_traits,
            self.speaker_traits[own],
            self.is_target[:, own],
            self.is_impostor[:, own],
            own[own],
            self.speaker_pairs,
        )


def cohort_of(speakers: list[list[Clip]], prints: Prints) -> OwnedCohort:
    owned = [
        (owner, Voiceprint.joined(heard))
        for treatment in _COHORT_TREATMENTS
        for owner, clips in enumerate(speakers)
        if (heard := [prints[treatment][clip] for clip in clips if clip in prints[treatment]])
    ]
    owners, joined = np.array([owner for owner, _ in owned]), [each for _, each in owned]
    narrow = np.array([each.narrow_share for each in joined])
    # The added share makes a bandwidth that no recording has take the mean of all.
    shares = np.stack([1 - narrow, narrow]) + 1 / len(owned)
    centres = shares @ [each.embedding for each in joined] / shares.sum(axis=1, keepdims=True)
    members = centred(joined, centres).astype(np.float32)
    # In a small cohort, a few members that resemble a speaker must not set the whole scale.
    usable = len(owned) - 2 * len(_COHORT_TREATMENTS) - SKIPPED_NEAREST
    nearest = max(round(_NEAREST_SHARE * len(owned)), min(_FEWEST_NEAREST, usable), 2)
    among_others = np.where(owners[:, None] == owners, -1, members @ members.T)
    mean, deviation = (float(each.mean()) for each in nearest_moments(among_others, nearest))
    return OwnedCohort(Cohort(centres, members, nearest, 1 / deviation, mean / deviation), owners)


def trials_of(
    speakers: list[list[Clip]], prints: Prints, cohort: OwnedCohort, condition: Condition
) -> CalibrationTrials:
    for_enrolment, for_probing = prints[condition.enrolment], prints[condition.probe]
    enrolments, probes = [], []
    for index, clips in enumerate(speakers):
        enrolling = [clip for clip in clips if clip.role == "enrol"]
        sources = (enrolling or clips[:3])[: condition.most_enrolment_clips]
        if heard := [for_enrolment[clip] for clip in sources if clip in for_enrolment]:
            enrolments.append((index, Voiceprint.joined(heard)))
        probing = [clip for clip in clips if clip.role == "probe" and clip in for_probing]
        probes += [(index, for_probing[clip]) for clip in probing]
    if not probes or not enrolments:
        detail = f"No trial is left in the {condition.name} condition. Use clips with more speech."
        raise TembrError("invalid_manifest", detail)
    talker, claimed = (np.array([row[0] for row in side]) for side in (probes, enrolments))
    probe_traits, traits = (traits_of([row[1] for row in side]) for side in (probes, enrolments))
    enrolled = np.array([any(clip.role == "enrol" for clip in speakers[i]) for i in claimed])
    groups = np.array([clips[0].group for clips in speakers])
    same = talker[:, None] == claimed
    is_impostor = (groups[talker][:, None] == groups[claimed]) & ~same
    rows, columns = np.nonzero(is_impostor)
    met = np.zeros((len(speakers), len(speakers)), bool)
    met[talker[rows], claimed[columns]] = True
    pairs = int((met | met.T).sum()) // 2
    z = cohort.s_norm(probes, enrolments)
    return CalibrationTrials(z, probe_traits, traits, same & enrolled, is_impostor, enrolled, pairs)
