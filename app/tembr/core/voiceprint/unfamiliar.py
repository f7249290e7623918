"""How far a threshold must rise on audio that the calibration never met.

Where enrolment and probe share such a condition, every impostor's score rises. Two witnesses
measure by how much: the enrolment's decoys, and the other enrolled speakers. The higher counts.
Decoys are the noisier, so beside a gallery that is large enough only their clear findings count.
A network's landmarks, if it has any, speak with the decoys and for the conditions that they know.
"""

from dataclasses import dataclass

import numpy as np

from tembr.core.types import Floats, Integers, Mask
from tembr.core.voiceprint.calibration import Calibration
from tembr.core.voiceprint.scoring import NormalisedVoiceprints

SAMPLE_SPEAKERS = 256
NO_EXCESS = -np.inf  # of a gallery that is too small to tell
# From so many voices of ordinary sound, a gallery is a good enough witness by itself.
_ENOUGH_VOICES = 12
# A cosine of the decoys that is this far above the usual is a clear finding. Half of it is noise.
_CLEAR_DECOY_EXCESS = 0.14
# In place of one in a hundred, without a gallery. Decoys show only a part of what a population
# shares, and a flat margin covers the rest at less cost to owners than a multiple of their finding.
_RATE_ALONE = 0.01 / 3

# Two enrolments are one voice if they score as owners usually do, and at least this far above the
# threshold for one in a hundred. Any less, and strangers in a strong condition would be joined too.
_SAME_VOICE_MARGIN = 2.5
# Similar voices are taken for one at times, so a voice keeps a second place in the sample.
_PLACES_A_VOICE = 2
_FEWEST_OTHERS = 4
_TOP_SHARE, _FEWEST_TOP = 1 / 16, 3
# Unfamiliar audio lifts many scores, and a few relatives or odd enrolments only their own. So the
# top may lead the upper half by this much at most.
_MOST_LEAD = 2.0


def _decoy_cosines(others: NormalisedVoiceprints, decoyed: NormalisedVoiceprints) -> Floats:
    # The first term is high for the owner too, and the second cannot tell whether the other side
    # shares the conditions. Their mean errs less than either.
    return np.asarray((others.directions @ decoyed.decoys.T + decoyed.decoy_likeness) / 2)


def decoy_cosines(probes: NormalisedVoiceprints, enrolled: NormalisedVoiceprints) -> Floats:
    """(probes, enrolled): the cosine that the conditions alone account for.

    An enrolment of format 1 has no decoys, and then the probe's own stand in.
    """
    without = np.flatnonzero(~enrolled.decoys.any(axis=1))
    cosines = _decoy_cosines(probes, enrolled)
    cosines[:, without] = _decoy_cosines(enrolled[without], probes).T
    return cosines


def _shared_cosines(
    calibration: Calibration, probes: NormalisedVoiceprints, enrolled: NormalisedVoiceprints
) -> Floats:
    """(probes, enrolled): the most of each cosine that the decoys or one landmark explain."""
    shared = (decoy_cosines(probes, enrolled) - calibration.usual_decoy_cosine).clip(0)
    for landmark in () if calibration.landmarks is None else calibration.landmarks:
        sides = ((each.directions @ landmark).clip(0) for each in (probes, enrolled))
        np.maximum(shared, np.outer(*sides), out=shared)
    return np.asarray(shared)


def _decoy_rises(
    calibration: Calibration,
    probes: NormalisedVoiceprints,
    enrolled: NormalisedVoiceprints,
    excess: Floats,
) -> Floats:
    """The cosine that a match takes rises by the excess.

    S-norm inflates the scores of audio that is unlike its cohort. So the clearer the excess, the
    more it is added to the cosine that a match would take without S-norm.
    """
    scorer, threshold = calibration.scorer, float(calibration.impostors.exceeded_by(0.01))
    normalised = scorer.cosines_for(threshold, probes, enrolled)
    plain = scorer.cosines_for(threshold, scorer.plain(probes), scorer.plain(enrolled))
    rises = excess + np.minimum(excess / _CLEAR_DECOY_EXCESS, 1) * (plain - normalised)
    return np.asarray(rises.clip(0) * scorer.per_cosine(probes, enrolled))


def voice_numbers(calibration: Calibration, prints: NormalisedVoiceprints) -> Integers:
    """(prints,): equal for the enrolments that are one voice, by average linkage."""
    if len(prints) < 2:
        return np.zeros(len(prints), int)
    from scipy.cluster.hierarchy import fcluster, linkage  # the start need not wait for it

    scorer, plain = calibration.scorer, calibration.scorer.plain(prints)
    shared = _shared_cosines(calibration, plain, plain)
    scores = scorer.scores(plain, plain) - shared * scorer.per_cosine(plain, plain)
    pairs = np.round(scores + scores.T, 4)[np.triu_indices(len(prints), 1)] / 2
    least = float(calibration.impostors.exceeded_by(0.01)) + _SAME_VOICE_MARGIN
    same, top = max(calibration.usual_owner_score, least), pairs.max()
    return np.asarray(fcluster(linkage(top - pairs, "average"), top - same, "distance"))


@dataclass(frozen=True)
class GalleryFindings:
    # (probes, enrolled): how far the highest scores of both lie above the calibration's
    excesses: Floats
    suffices: Mask  # (probes,): whether its gallery has enough voices

    @classmethod
    def none(cls, probes: int, enrolled: int) -> "GalleryFindings":
        return cls(np.full((probes, enrolled), NO_EXCESS), np.zeros(probes, bool))


@dataclass(frozen=True)
class GallerySample:
    """Enrolled speakers who stand for the impostors of a deployment."""

    prints: NormalisedVoiceprints
    voices: Integers  # (prints,)
    suffices: bool

    @classmethod
    def of(cls, calibration: Calibration, prints: NormalisedVoiceprints) -> "GallerySample":
        """A voice that is enrolled under many ids weighs no more than under two."""
        prints = prints.astype(np.float64)
        voices = voice_numbers(calibration, prints)
        kept = np.tril(voices[:, None] == voices).sum(axis=1) <= _PLACES_A_VOICE
        ordinary = prints.decoy_likeness < calibration.usual_decoy_cosine + 2 * _CLEAR_DECOY_EXCESS
        return cls(prints[kept], voices[kept], len(set(voices[ordinary])) >= _ENOUGH_VOICES)

    def findings(
        self,
        calibration: Calibration,
        probes: NormalisedVoiceprints,
        enrolled: NormalisedVoiceprints,
    ) -> GalleryFindings:
        """An impostor who passes is like their victim, so both tell of the same excess."""
        if len(self.prints) <= _FEWEST_OTHERS:
            return GalleryFindings.none(len(probes), len(enrolled))
        both = self._excesses(calibration, NormalisedVoiceprints.stacked([probes, enrolled]))
        excesses = (both[: len(probes), None] + both[len(probes) :]) / 2
        return GalleryFindings(excesses, np.full(len(probes), self.suffices))

    def _excesses(self, calibration: Calibration, prints: NormalisedVoiceprints) -> Floats:
        """(prints,). The best voice of each is left out, since it may be their own."""
        scores = calibration.scorer.exact(prints, self.prints)
        is_other = self.voices != self.voices[scores.argmax(axis=1), None]
        ranked, counts = -np.sort(np.where(is_other, -scores, np.inf)), is_other.sum(axis=1)
        excesses = np.full(len(prints), NO_EXCESS)
        for count in set(counts[counts >= _FEWEST_OTHERS].tolist()):
            rows = counts == count
            shares = np.arange(1, max(count // 2, _FEWEST_TOP) + 1) / (count + 1)
            upper = ranked[rows, : len(shares)] - calibration.impostors.exceeded_by(shares)
            top = upper[:, : max(int(_TOP_SHARE * count), _FEWEST_TOP)]
            most = np.median(upper, axis=1) + _MOST_LEAD
            excesses[rows] = np.minimum(np.median(top, axis=1), most)
        return excesses


def gallery_findings(
    calibration: Calibration,
    probes: NormalisedVoiceprints,
    enrolled: NormalisedVoiceprints,
    galleries: Mask,
) -> GalleryFindings:
    """`galleries` (probes, enrolled) tells who is enrolled in each probe's deployment."""
    findings = GalleryFindings.none(len(probes), len(enrolled))
    distinct, gallery_of_probe = np.unique(galleries, axis=0, return_inverse=True)
    for number, gallery in enumerate(distinct):
        drawn = np.random.default_rng(0).permutation(np.flatnonzero(gallery))[:SAMPLE_SPEAKERS]
        own = gallery_of_probe == number
        found = GallerySample.of(calibration, enrolled[np.sort(drawn)]).findings(
            calibration, probes[own], enrolled
        )
        findings.excesses[own], findings.suffices[own] = found.excesses, found.suffices
    return findings


def threshold_rises(
    calibration: Calibration,
    probes: NormalisedVoiceprints,
    enrolled: NormalisedVoiceprints,
    gallery: GalleryFindings | None = None,
) -> Floats:
    """(probes, enrolled): what to add to the calibration's threshold. It is never negative."""
    probes, enrolled = probes.astype(np.float64), enrolled.astype(np.float64)
    gallery = gallery or GalleryFindings.none(len(probes), len(enrolled))
    excess = _shared_cosines(calibration, probes, enrolled)
    clear = np.clip(2 * excess - _CLEAR_DECOY_EXCESS, 0, excess)
    suffices = gallery.suffices[:, None]
    by_decoys = _decoy_rises(calibration, probes, enrolled, np.where(suffices, clear, excess))
    impostors = calibration.impostors
    by_decoys += ~suffices * (impostors.exceeded_by(_RATE_ALONE) - impostors.exceeded_by(0.01))
    by_gallery = gallery.excesses - calibration.usual_gallery_excess
    return np.asarray(np.maximum(by_decoys, by_gallery).round(4))
