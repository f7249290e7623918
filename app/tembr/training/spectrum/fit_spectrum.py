"""Chooses the frequencies of the better spectrum method, and its pooled covariance."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from tembr.audio.clip_reader import ClipReader
from tembr.audio.conditions import CLEAN
from tembr.core.errors import TembrError
from tembr.core.model_file import ModelFile
from tembr.core.spectrum.features import SPECTRA_VERSION, band_features, shrunk
from tembr.core.spectrum.linear import Moments
from tembr.core.spectrum.pairwise import PairwiseClassifiers
from tembr.core.types import Floats, Integers
from tembr.manifest import Clip, by_speaker, with_roles
from tembr.progress import track

_BAND_COUNTS = (30, 50, 70, 90)
_POOLED_WEIGHTS = (5.0, 20.0, 80.0)
_MOST_DEV_SPEAKERS = 40


def scatter(speakers: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The covariance within one speaker's recordings, and between the speakers' means."""
    residuals = np.concatenate([own - own.mean(axis=0) for own in speakers], dtype=np.float64)
    within = residuals.T @ residuals / (len(residuals) - len(speakers))
    # With few recordings the estimate is mostly its own diagonal.
    share = len(within) / (len(within) + len(residuals) - len(speakers))
    within = (1 - share) * within + share * np.diag(np.diag(within) + 1e-6)
    return within, np.cov(np.array([own.mean(axis=0) for own in speakers]).T)


def ranked_bands(within: Floats, between: Floats) -> Integers:
    """Greedily adds the band that most raises Fisher's criterion, tr(within⁻¹ · between)."""
    chosen: list[int] = []

    def separation(band: int) -> float:
        block = np.ix_([*chosen, band], [*chosen, band])
        return float(np.trace(np.linalg.solve(within[block], between[block])))

    while len(chosen) < len(within):
        chosen.append(max((b for b in range(len(within)) if b not in chosen), key=separation))
    return np.array(chosen)


def _accuracy(
    features: Mapping[Clip, Floats], chosen: Integers, pooled: Floats, weight: float
) -> float:
    right = []
    for group in {clip.group for clip in features}:
        clips = [clip for clip in features if clip.group == group]
        enrolled = list(by_speaker([clip for clip in clips if clip.role == "enrol"]).items())
        enrolled = enrolled[:_MOST_DEV_SPEAKERS]
        if not enrolled:
            continue
        own = [np.array([features[clip][chosen] for clip in each]) for _, each in enrolled]
        voters = PairwiseClassifiers.fit(
            [shrunk(Moments.of(x), len(x), pooled, weight) for x in own]
        )
        names = [name for name, _ in enrolled]
        right += [
            names[voters.vote(features[clip][chosen])[0][0]] == clip.speaker
            for clip in clips
            if clip.role == "probe" and clip.speaker in names
        ]
    if not right:
        raise TembrError(
            "invalid_manifest", "The dev manifest needs speakers with two or more clips."
        )
    return float(np.mean(right))


def fit_spectrum(
    train: Sequence[Clip], dev: Sequence[Clip], clip_reader: ClipReader, header: dict[str, Any]
) -> ModelFile:
    """`train` ranks the bands. `dev` settles how many to keep, and how much to borrow."""
    repeated = [clip for own in by_speaker(train).values() if len(own) > 1 for clip in own]
    train_features, dev_features = (
        {clip: band_features(speech.samples) for clip, speech in clip_reader.each(clips, CLEAN)}
        for clips in (repeated, with_roles(dev))
    )
    speakers = [own for own in by_speaker(list(train_features)).values() if len(own) > 1]
    if len(speakers) < 2:
        raise TembrError("invalid_manifest", "Training needs two speakers with two or more clips.")
    within, between = scatter(
        [np.array([train_features[clip] for clip in own]) for own in speakers]
    )
    ranking = ranked_bands(within, between)
    tried = []
    for count, weight in track(list(product(_BAND_COUNTS, _POOLED_WEIGHTS)), "Trying band sets"):
        chosen = np.sort(ranking[:count])
        pooled = within[np.ix_(chosen, chosen)]
        tried.append((_accuracy(dev_features, chosen, pooled, weight), weight, chosen, pooled))
    accuracy, weight, chosen, pooled = max(tried, key=lambda row: row[0])
    measured = {"on": header["provenance"]["dev_manifest"], "top_1": round(accuracy, 4)}
    return ModelFile.pack(
        "spectrum",
        {
            **header,
            "spectra_version": SPECTRA_VERSION,
            "pooled_weight": weight,
            "measured": measured,
        },
        {"chosen": chosen, "pooled_covariance": pooled},
    )
