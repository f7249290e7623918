"""The pairwise linear classifiers by themselves, with the checks that their paper makes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tembr.core.metrics import CHI_SQUARE_CRITICAL, chi_square_normality
from tembr.core.spectrum.features import Spectra, SpectrumMethod, SpectrumModel
from tembr.core.spectrum.linear import Moments
from tembr.core.spectrum.pairwise import PairwiseClassifiers
from tembr.core.types import Floats
from tembr.evaluation.figures import ChiSquareTests, Normality, SpectrumFigures
from tembr.evaluation.rates import rate
from tembr.evaluation.trials import labels
from tembr.manifest import Clip, by_speaker

# Pairs grow with the square of the speakers.
MOST_SPEAKERS_A_GROUP = 64
# χ² needs about three recordings in each of its eight bins.
FEWEST_FOR_NORMALITY = 24
_MOST_SESSIONS_SHOWN = 4


@dataclass(frozen=True)
class GroupClassifiers:
    """One group's enrolled speakers under one method."""

    names: list[str]
    moments: list[Moments]
    voters: PairwiseClassifiers
    probes: list[Floats]  # for each speaker, (clips, dimensions)
    takes: list[Floats]  # the same, for all clips of the enrolment's session

    def h(self, pair: int, features: Floats) -> Floats:
        return np.asarray(features @ self.voters.weights[pair] + self.voters.biases[pair])

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.names)), 2))


def classifiers_by_group(
    model: SpectrumModel,
    method: SpectrumMethod,
    clips: Sequence[Clip],
    spectra: Mapping[Clip, Spectra],
) -> dict[str, GroupClassifiers]:
    width = len(model.frequencies_hz(method))

    def features(chosen: list[Clip]) -> Floats:
        return np.reshape([model.features(spectra[clip], method) for clip in chosen], (-1, width))

    groups: dict[str, list[list[Clip]]] = {}
    for own in by_speaker([clip for clip in clips if clip in spectra]).values():
        if any(clip.role == "enrol" for clip in own):
            groups.setdefault(own[0].group, []).append(sorted(own, key=lambda clip: clip.role))
    by_group = {}
    for group, everyone in groups.items():
        speakers = everyone[:MOST_SPEAKERS_A_GROUP]
        moments = [
            model.moments([spectra[clip] for clip in own if clip.role == "enrol"], method)
            for own in speakers
        ]
        by_group[group] = GroupClassifiers(
            [own[0].speaker for own in speakers],
            moments,
            PairwiseClassifiers.fit(moments),
            [features([clip for clip in own if clip.role == "probe"]) for own in speakers],
            [
                features([clip for clip in own if clip.session == own[0].session])
                for own in speakers
            ],
        )
    return by_group


def _pair_errors(groups: Sequence[GroupClassifiers]) -> tuple[float | None, float | None]:
    """The mean over all pairs, as predicted and as observed."""
    rows = [
        (
            classifiers.voters.predicted_errors[pair],
            (
                np.mean(classifiers.h(pair, classifiers.probes[i]) > 0)
                + np.mean(classifiers.h(pair, classifiers.probes[j]) <= 0)
            )
            / 2,
        )
        for classifiers in groups
        for pair, (i, j) in enumerate(classifiers.pairs)
        if len(classifiers.probes[i]) and len(classifiers.probes[j])
    ]
    predicted, observed = np.array(rows).mean(axis=0).round(5).tolist() if rows else (None, None)
    return predicted, observed


def _tests(statistics: Sequence[float] | Floats) -> ChiSquareTests:
    return ChiSquareTests(
        tests=len(statistics),
        median_chi_square=round(float(np.median(statistics)), 2),
        share_rejected=round(float(np.mean(np.asarray(statistics) > CHI_SQUARE_CRITICAL)), 3),
    )


def _normality(groups: Sequence[GroupClassifiers], frequencies_hz: Floats) -> Normality | None:
    """One test for each speaker with enough recordings, at each frequency and in each pair."""
    of_features = [
        [chi_square_normality(column) for column in takes.T]
        for classifiers in groups
        for takes in classifiers.takes
        if len(takes) >= FEWEST_FOR_NORMALITY
    ]
    of_h = [
        chi_square_normality(classifiers.h(pair, classifiers.takes[speaker]))
        for classifiers in groups
        for pair, both in enumerate(classifiers.pairs)
        for speaker in both
        if len(classifiers.takes[speaker]) >= FEWEST_FOR_NORMALITY
    ]
    if not of_h:
        return None
    return Normality(
        critical_chi_square=CHI_SQUARE_CRITICAL,
        all_frequencies=_tests(np.ravel(of_features)),
        h=_tests(of_h),
        by_frequency_hz={
            f"{hz:.0f}": _tests(column)
            for hz, column in zip(frequencies_hz, np.transpose(of_features), strict=True)
        },
    )


def spectrum_summary(
    model: SpectrumModel,
    method: SpectrumMethod,
    by_group: Mapping[str, GroupClassifiers],
    clips: Sequence[Clip],
    spectra: Mapping[Clip, Spectra],
) -> SpectrumFigures:
    classifiers_of = {
        name: classifiers for classifiers in by_group.values() for name in classifiers.names
    }
    probes = [clip for clip in clips if clip.role == "probe" and clip.speaker in classifiers_of]

    def is_right(clip: Clip) -> bool:
        classifiers = classifiers_of[clip.speaker]
        order, _ = classifiers.voters.vote(model.features(spectra[clip], method))
        return bool(classifiers.names[order[0]] == clip.speaker)

    right = np.array([clip in spectra and is_right(clip) for clip in probes], bool)
    talkers, groups, sessions = (labels(probes, field) for field in ("speaker", "group", "session"))
    subsets = {"all": np.ones(len(probes), bool)}
    if 1 < len(set(sessions)) <= _MOST_SESSIONS_SHOWN:
        subsets |= {str(session): sessions == session for session in np.unique(sessions)}
    if len(by_group) > 1:
        subsets |= {
            f"{group}, {name}": chosen & (groups == group)
            for group in by_group
            for name, chosen in subsets.items()
        }
    predicted, observed = _pair_errors(list(by_group.values()))
    return SpectrumFigures(
        top_1={name: rate(right[chosen], talkers[chosen]) for name, chosen in subsets.items()},
        errors_by_speaker=dict(Counter(talkers[~right].tolist()).most_common()),
        predicted_pair_error=predicted,
        observed_pair_error=observed,
        normality=_normality(list(by_group.values()), model.frequencies_hz(method)),
    )
