"""The trials that a calibration is fitted on, scored as if their speakers were new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from tembr.audio.conditions import CLEAN, NOISY, PHONE, Condition, Treatment
from tembr.core.types import Floats, Integers, Mask
from tembr.core.voiceprint.scoring import (
    SKIPPED_NEAREST,
    Cohort,
    LikelihoodRatio,
    NormalisedVoiceprints,
    centred,
    nearest_moments,
    s_norm,
)
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.manifest import Clip

Prints = Mapping[Treatment, Mapping[Clip, Voiceprint]]

_EVERYDAY = (CLEAN, PHONE, NOISY)
# The cohort has everyone in the everyday conditions, and one in so many in each shared one.
_SHARED_STRIDE = 3
_NEAREST_SHARE, _FEWEST_NEAREST = 0.15, 50
_FOLDS = 6


@dataclass(frozen=True)
class OwnedCohort:
    """A cohort of the calibration's own speakers."""

    cohort: Cohort
    owners: Integers  # (members,): each one's speaker

    def emptied(self, centres: Floats) -> "OwnedCohort":
        """With nothing left that was made from these speakers' voices."""
        cohort = replace(self.cohort, centres=centres, members=self.cohort.members[:0], nearest=0)
        return OwnedCohort(cohort, self.owners[:0])

    def _without(self, folds: tuple[int, int]) -> Cohort:
        kept = ~np.isin(self.owners % _FOLDS, folds)
        nearest = max(round(self.cohort.nearest * kept.sum() / max(len(kept), 1)), 2)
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
    probes: NormalisedVoiceprints
    speakers: NormalisedVoiceprints
    is_target: Mask
    is_impostor: Mask
    enrolled: Mask  # (speakers,): false for a stranger, who can only give impostor trials
    speaker_pairs: int  # the distinct pairs of people in the impostor trials

    @property
    def is_judged(self) -> bool:
        """Has trials of both kinds."""
        return bool(self.is_target.any() and self.is_impostor.any())

    def scores(self, ratio: LikelihoodRatio) -> Floats:
        return ratio(self.z, self.probes.traits, self.speakers.traits)

    def of_enrolled(self) -> "CalibrationTrials":
        own = self.enrolled
        return replace(
            self,
            z=self.z[:, own],
            speakers=self.speakers[own],
            is_target=self.is_target[:, own],
            is_impostor=self.is_impostor[:, own],
            enrolled=own[own],
        )


def _centres(prints: Sequence[Voiceprint]) -> Floats:
    narrow = np.array([each.narrow_share for each in prints])
    # The added share makes a bandwidth that no recording has take the mean of all.
    shares = np.stack([1 - narrow, narrow]) + 1 / len(prints)
    return np.asarray(shares @ [each.embedding for each in prints] / shares.sum(1, keepdims=True))


def cohort_of(
    speakers: list[list[Clip]], prints: Prints, shared: Sequence[Treatment]
) -> OwnedCohort:
    def heard(treatment: Treatment, owners: range) -> list[tuple[int, Voiceprint]]:
        known = prints[treatment]
        clips = (
            (owner, [known[clip] for clip in speakers[owner] if clip in known]) for owner in owners
        )
        return [(owner, Voiceprint.joined(own)) for owner, own in clips if own]

    owned = [pair for each in _EVERYDAY for pair in heard(each, range(len(speakers)))]
    centres = _centres([each for _, each in owned])
    # In a small cohort, a few members that resemble a speaker must not set the whole scale.
    usable = len(owned) - 2 * len(_EVERYDAY) - SKIPPED_NEAREST
    nearest = max(round(_NEAREST_SHARE * len(owned)), min(_FEWEST_NEAREST, usable), 2)
    for place, each in enumerate(shared):
        owned += heard(each, range(place % _SHARED_STRIDE, len(speakers), _SHARED_STRIDE))
    owners, joined = np.array([owner for owner, _ in owned]), [each for _, each in owned]
    embeddings, narrow = [each.embedding for each in joined], [each.narrow_share for each in joined]
    members = centred(embeddings, narrow, centres).astype(np.float32)
    among_others = np.where(owners[:, None] == owners, -1, members @ members.T)
    mean, deviation = (float(each.mean()) for each in nearest_moments(among_others, nearest))
    cohort = Cohort(centres, members, nearest, 1 / deviation, mean / deviation, only_lowers=True)
    return OwnedCohort(cohort, owners)


def enrolment_clips(own: list[Clip]) -> list[Clip]:
    """A stranger is enrolled too, from their probes, for the sake of the impostor trials."""
    return [clip for clip in own if clip.role == "enrol"] or own[:3]


def trials_of(
    speakers: list[list[Clip]], prints: Prints, cohort: OwnedCohort, condition: Condition
) -> CalibrationTrials | None:
    """None if the condition leaves too little speech for any trial."""
    for_enrolment, for_probing = prints[condition.enrolment], prints[condition.probe]
    enrolments, probes = [], []
    for index, clips in enumerate(speakers):
        sources = enrolment_clips(clips)[: condition.most_enrolment_clips]
        if heard := [for_enrolment[clip] for clip in sources if clip in for_enrolment]:
            enrolments.append((index, Voiceprint.joined(heard)))
        probing = [clip for clip in clips if clip.role == "probe" and clip in for_probing]
        probes += [(index, for_probing[clip]) for clip in probing]
    if not probes or not enrolments:
        return None
    talker, claimed = (np.array([row[0] for row in side]) for side in (probes, enrolments))
    left, right = (
        cohort.cohort.normalised([row[1] for row in side]) for side in (probes, enrolments)
    )
    enrolled = np.array([any(clip.role == "enrol" for clip in speakers[i]) for i in claimed])
    groups = np.array([clips[0].group for clips in speakers])
    same = talker[:, None] == claimed
    is_impostor = (groups[talker][:, None] == groups[claimed]) & ~same
    rows, columns = np.nonzero(is_impostor)
    met = np.zeros((len(speakers), len(speakers)), bool)
    met[talker[rows], claimed[columns]] = True
    pairs = int((met | met.T).sum()) // 2
    z = cohort.s_norm(probes, enrolments)
    return CalibrationTrials(z, left, right, same & enrolled, is_impostor, enrolled, pairs)
