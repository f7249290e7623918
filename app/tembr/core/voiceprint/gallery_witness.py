"""How far a pair's scores against the other customers lie above the calibration's impostors."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tembr.core.types import Floats, Integers, Mask
from tembr.core.voiceprint.calibration import Calibration
from tembr.core.voiceprint.decoy_witness import CLEAR_EXCESS
from tembr.core.voiceprint.same_voice import voice_numbers
from tembr.core.voiceprint.scoring import NormalisedVoiceprints

SAMPLE_SPEAKERS = 256
NO_EXCESS = -np.inf  # of a gallery that is too small to tell
# From so many voices of ordinary sound, a gallery is a good enough witness by itself.
_ENOUGH_VOICES = 12

# Similar voices are taken for one at times, so a voice keeps a second place in the sample.
_PLACES_A_VOICE = 2
_FEWEST_OTHERS = 4
_TOP_SHARE, _FEWEST_TOP = 1 / 16, 3
# Unfamiliar audio lifts many scores, and a few relatives or odd enrolments only their own. So the
# top may lead the upper half by this much at most.
_MOST_LEAD = 2.0


@dataclass(frozen=True)
class GalleryFindings:
    """Each is (probes, enrolled)."""

    top: Floats  # the excess of the highest scores, which are the ones that pass
    upper_half: Floats  # the same of the upper half, which no few enrolments can move
    suffices: Mask  # whether the gallery has enough voices

    @classmethod
    def none(cls, probes: int, enrolled: int) -> "GalleryFindings":
        top, upper_half = np.full((2, probes, enrolled), NO_EXCESS)
        return cls(top, upper_half, np.zeros(top.shape, bool))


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
        _, voices, possible = voice_numbers(calibration, prints)
        kept = np.tril(voices[:, None] == voices).sum(axis=1) <= _PLACES_A_VOICE
        ordinary = prints.decoy_likeness < calibration.usual_decoy_cosine + 2 * CLEAR_EXCESS
        return cls(prints[kept], voices[kept], len(set(possible[ordinary])) >= _ENOUGH_VOICES)

    @classmethod
    def drawn(
        cls, calibration: Calibration, pages: Iterable[NormalisedVoiceprints]
    ) -> "GallerySample":
        """Takes no more pages than it needs to be half full, whatever share is one voice."""
        sample = cls.of(calibration, calibration.scorer.cohort.normalised([]))
        for page in pages:
            sample = cls.of(calibration, NormalisedVoiceprints.stacked([sample.prints, page]))
            if len(sample.prints) >= SAMPLE_SPEAKERS // 2:
                break
        return sample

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
        top, upper_half = (both[:, : len(probes), None] + both[:, None, len(probes) :]) / 2
        return GalleryFindings(top, upper_half, np.broadcast_to(self.suffices, top.shape))

    def _excesses(self, calibration: Calibration, prints: NormalisedVoiceprints) -> Floats:
        """(2, prints): top, then upper half. Each one's best voice may be their own: it is out."""
        scores = calibration.scorer.exact(prints, self.prints)
        is_other = self.voices != self.voices[scores.argmax(axis=1), None]
        ranked, counts = -np.sort(np.where(is_other, -scores, np.inf)), is_other.sum(axis=1)
        excesses = np.full((2, len(prints)), NO_EXCESS)
        for count in set(counts[counts >= _FEWEST_OTHERS].tolist()):
            rows = counts == count
            shares = np.arange(1, max(count // 2, _FEWEST_TOP) + 1) / (count + 1)
            upper = ranked[rows, : len(shares)] - calibration.usual_impostors.exceeded_by(shares)
            top = upper[:, : max(int(_TOP_SHARE * count), _FEWEST_TOP)]
            middle = np.median(upper, axis=1)
            excesses[:, rows] = np.minimum(np.median(top, axis=1), middle + _MOST_LEAD), middle
        return excesses


def gallery_findings(
    calibration: Calibration,
    probes: NormalisedVoiceprints,
    enrolled: NormalisedVoiceprints,
    galleries: Mask,
) -> GalleryFindings:
    """`galleries` (probes, enrolled) tells who is enrolled in each probe's deployment.

    There is no finding for any other pair.
    """
    findings = GalleryFindings.none(len(probes), len(enrolled))
    distinct, gallery_of_probe = np.unique(galleries, axis=0, return_inverse=True)
    for number, gallery in enumerate(distinct):
        drawn = np.random.default_rng(0).permutation(np.flatnonzero(gallery))[:SAMPLE_SPEAKERS]
        own = gallery_of_probe == number
        found = GallerySample.of(calibration, enrolled[np.sort(drawn)]).findings(
            calibration, probes[own], enrolled[gallery]
        )
        block = np.ix_(own, gallery)
        findings.top[block], findings.upper_half[block] = found.top, found.upper_half
        findings.suffices[block] = found.suffices
    return findings
