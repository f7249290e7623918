"""How far a threshold must rise on audio that the calibration never met.

Where enrolment and probe share such a condition, every impostor's score rises. Two witnesses
measure by how much: the enrolment's decoys, and the other enrolled speakers. The higher counts.
"""

import numpy as np

from tembr.core.types import Floats
from tembr.core.voiceprint.calibration import Calibration
from tembr.core.voiceprint.decoy_witness import CLEAR_EXCESS, rises_for, shared_cosines
from tembr.core.voiceprint.gallery_witness import GalleryFindings
from tembr.core.voiceprint.scoring import NormalisedVoiceprints

# In place of one in a hundred, without a gallery. Decoys show only a part of what a population
# shares, and a flat margin covers the rest at less cost to owners than a multiple of their finding.
_RATE_ALONE = 0.01 / 3
# Decoys are the noisier witness. The more a gallery is like the pair, the better it speaks for
# them, and the clearer the decoys' finding must be: by this much cosine for each unit of score.
_DOUBT_PER_SCORE = 0.06


def threshold_rises(
    calibration: Calibration,
    probes: NormalisedVoiceprints,
    enrolled: NormalisedVoiceprints,
    gallery: GalleryFindings | None = None,
) -> Floats:
    """(probes, enrolled): what to add to the calibration's threshold. It is never negative."""
    probes, enrolled = probes.astype(np.float64), enrolled.astype(np.float64)
    gallery = gallery or GalleryFindings.none(len(probes), len(enrolled))
    usual, impostors = calibration.usual_gallery_excess, calibration.usual_impostors
    doubt = (CLEAR_EXCESS + _DOUBT_PER_SCORE * (gallery.upper_half - usual)).clip(0)
    excess = shared_cosines(calibration, probes, enrolled)
    clear = np.clip(2 * excess - doubt * gallery.suffices, 0, excess)
    by_decoys = rises_for(calibration, probes, enrolled, clear)
    margin_alone = impostors.exceeded_by(_RATE_ALONE) - calibration.usual_threshold
    by_decoys += ~gallery.suffices * margin_alone
    return np.asarray(np.maximum(by_decoys, gallery.top - usual).round(4))
