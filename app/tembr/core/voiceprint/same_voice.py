"""Which enrolments are one person under several ids."""

from typing import NamedTuple

import numpy as np

from tembr.core.types import Floats, Integers
from tembr.core.voiceprint.calibration import Calibration
from tembr.core.voiceprint.decoy_witness import shared_cosines
from tembr.core.voiceprint.scoring import NormalisedVoiceprints

# Above the usual threshold. With any less, similar strangers would be joined, and the gallery would
# miss just those who pass.
_LIKELY_MARGIN, _SURE_MARGIN = 1.5, 2.5
# More enrolments than this, each of which stands apart, are a population and not one person.
_MOST_PARTS = 16


class VoiceNumbers(NamedTuple):
    """Each is (prints,), and equal for the enrolments of one voice."""

    sure: Integers  # they score as owners usually do
    likely: Integers  # also joins single recordings from several days
    possible: Integers  # joins all who would pass as one another, and so never counts too many


def _pair_scores(calibration: Calibration, prints: NormalisedVoiceprints) -> Floats:
    """(prints, prints), less what the decoys put down to shared conditions."""
    scorer, plain = calibration.scorer, calibration.scorer.plain(prints)
    shared = shared_cosines(calibration, plain, plain)
    scores = scorer.scores(plain, plain) - shared * scorer.per_cosine(plain, plain)
    return np.asarray(np.round(scores + scores.T, 4) / 2)


def _each_pair_once(scores: Floats) -> Floats:
    return scores[np.triu_indices(len(scores), 1)]


def voice_numbers(calibration: Calibration, prints: NormalisedVoiceprints) -> VoiceNumbers:
    """By average linkage. The more alike strangers are here, the more it takes to be one voice."""
    if len(prints) < 2:
        return VoiceNumbers(*np.zeros((3, len(prints)), int))
    from scipy.cluster.hierarchy import fcluster, linkage  # the start need not wait for it

    scores, threshold = _pair_scores(calibration, prints), calibration.usual_threshold
    top, sure_score = scores.max(), max(calibration.usual_owner_score, threshold + _SURE_MARGIN)
    tree = linkage(top - _each_pair_once(scores), "average")

    def joined_at(score: float) -> Integers:
        return np.asarray(fcluster(tree, top - min(score, sure_score), "distance"))

    sure = joined_at(sure_score)
    distinct = np.unique(sure, return_index=True)[1]
    if len(distinct) > 1:
        middle = np.median(_each_pair_once(scores[np.ix_(distinct, distinct)]))
        threshold += max(float(middle - calibration.usual_impostors.exceeded_by(0.5)), 0)
    # Format 1 states no owners' score, and its network confuses strangers too often to risk this.
    likely = joined_at(threshold + _LIKELY_MARGIN) if calibration.usual_owner_score else sure
    is_population = np.bincount(likely[distinct])[likely] > _MOST_PARTS
    return VoiceNumbers(sure, np.where(is_population, -sure, likely), joined_at(threshold))
