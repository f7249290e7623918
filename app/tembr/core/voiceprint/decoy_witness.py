"""How much of a cosine the conditions account for, as far as the pair alone can tell.

The enrolment's decoys tell it for any condition. A network's landmarks, if it has any, tell it for
the conditions that they know.
"""

import numpy as np

from tembr.core.types import Floats
from tembr.core.voiceprint.calibration import Calibration
from tembr.core.voiceprint.scoring import NormalisedVoiceprints

# A cosine that is this far above the usual is a clear finding. Half of it is noise.
CLEAR_EXCESS = 0.14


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


def shared_cosines(
    calibration: Calibration, probes: NormalisedVoiceprints, enrolled: NormalisedVoiceprints
) -> Floats:
    """(probes, enrolled): the most of each cosine that the decoys or one landmark explain."""
    shared = (decoy_cosines(probes, enrolled) - calibration.usual_decoy_cosine).clip(0)
    for landmark in () if calibration.landmarks is None else calibration.landmarks:
        sides = ((each.directions @ landmark).clip(0) for each in (probes, enrolled))
        np.maximum(shared, np.outer(*sides), out=shared)
    return np.asarray(shared)


def rises_for(
    calibration: Calibration,
    probes: NormalisedVoiceprints,
    enrolled: NormalisedVoiceprints,
    excess: Floats,
) -> Floats:
    """(probes, enrolled): the rise in score with which a match takes `excess` more cosine.

    S-norm inflates the scores of audio that is unlike its cohort. So the clearer the excess, the
    more it is added to the cosine that a match would take without S-norm.
    """
    scorer, threshold = calibration.scorer, calibration.usual_threshold
    normalised = scorer.cosines_for(threshold, probes, enrolled)
    plain = scorer.cosines_for(threshold, scorer.plain(probes), scorer.plain(enrolled))
    rises = excess + np.minimum(excess / CLEAR_EXCESS, 1) * (plain - normalised)
    return np.asarray(rises.clip(0) * scorer.per_cosine(probes, enrolled))
