"""The charts with which the linear classifiers' paper shows how they work."""

from collections.abc import Iterator

import numpy as np

from tembr.core.spectrum.features import SpectrumMethod, SpectrumModel
from tembr.core.spectrum.linear import family
from tembr.evaluation.charts import PALETTE, Axis, Chart, Line, histogram
from tembr.evaluation.spectrum import GroupClassifiers


def _closest_pair_charts(classifiers: GroupClassifiers) -> Iterator[Chart]:
    pair = int(classifiers.voters.predicted_errors.argmax())
    first, second = classifiers.pairs[pair]
    names = f"{classifiers.names[first]} and {classifiers.names[second]}"
    at = family(classifiers.moments[first], classifiers.moments[second])
    s = np.linspace(0.01, 0.99, 99)
    errors = np.array([100 * at(value).predicted_error for value in s])
    yield Chart(
        f"ε against s for the closest pair, {names}",
        [Line("", s, errors, PALETTE[0])],
        Axis("s"),
        Axis("Predicted error, %"),
    )
    lines = []
    for colour, speaker in zip(PALETTE, (first, second), strict=False):
        features = max(classifiers.takes[speaker], classifiers.probes[speaker], key=len)
        h = classifiers.h(pair, features)
        if len(h) > 1 and h.std() > 1e-9 * np.abs(h).max():
            x = np.linspace(-3, 3, 61)
            normal = np.exp(-x * x / 2) / (h.std() * np.sqrt(2 * np.pi))
            lines += [
                histogram(classifiers.names[speaker], h, colour),
                Line("", h.mean() + x * h.std(), normal, colour, dashed=True),
            ]
    if lines:
        yield Chart(f"h(X) with its fitted normals, {names}", lines, Axis("h(X)"), Axis("Density"))


def group_charts(
    classifiers: GroupClassifiers, method: SpectrumMethod, model: SpectrumModel
) -> Iterator[Chart]:
    if classifiers.pairs:
        yield from _closest_pair_charts(classifiers)
    level = Axis("Log power" if method == "spectrum" else "Magnitude")
    speakers = list(zip(classifiers.names, classifiers.moments, strict=True))
    for start in range(0, len(speakers), len(PALETTE)):
        lines = [
            Line(name, model.frequencies_hz(method), moments.mean, colour)
            for colour, (name, moments) in zip(PALETTE, speakers[start:], strict=False)
        ]
        yield Chart("Speakers' mean spectra", lines, Axis("Hz"), level)
