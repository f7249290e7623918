"""What the linear classifiers add to a search: another order, their votes and the spectra."""

from collections.abc import Sequence

import numpy as np

from tembr import replies
from tembr.core.spectrum.features import Spectra, SpectrumMethod
from tembr.core.voiceprint.verdict import Candidate
from tembr.service.classifiers import MOST_VOTERS, Classifiers

_SPECTRA_SHOWN = 3


def voted(
    classifiers: Classifiers, candidates: list[Candidate], probe: Spectra, method: SpectrumMethod
) -> tuple[list[Candidate], dict[str, int]]:
    """The candidates in the vote's order, and the votes of those who took part."""
    voting = {each.speaker_id: each for each in candidates[:MOST_VOTERS]}
    fitted = classifiers.of_speakers(list(voting), method)
    if fitted is None:
        return candidates[MOST_VOTERS:], {}
    order, votes = fitted.voters.vote(classifiers.model.features(probe, method))
    ordered = [voting[fitted.speaker_ids[index]] for index in order]
    counted = dict(zip(fitted.speaker_ids, votes.tolist(), strict=True))
    return ordered + candidates[MOST_VOTERS:], counted


def plotted(
    classifiers: Classifiers, candidates: Sequence[Candidate], probe: Spectra
) -> replies.Spectra:
    model, decibels = classifiers.model, 10 / np.log(10)
    means = classifiers.means([each.speaker_id for each in candidates[:_SPECTRA_SHOWN]], "spectrum")
    return replies.Spectra(
        frequencies_hz=np.round(model.frequencies_hz("spectrum"), 1).tolist(),
        probe=np.round(decibels * model.features(probe, "spectrum").astype(float), 1).tolist(),
        candidates=[np.round(decibels * mean, 1).tolist() for mean in means],
    )
