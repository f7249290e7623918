"""One self-contained page for someone who must choose a threshold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from scipy.special import ndtri

from tembr.core.metrics import REFUSED
from tembr.core.voiceprint.calibration import ImpostorQuantiles
from tembr.evaluation import tables
from tembr.evaluation.charts import (
    GREY,
    HEIGHT_POINTS,
    PALETTE,
    WIDTH_POINTS,
    Axis,
    Chart,
    Line,
    histogram,
)
from tembr.evaluation.protocol import Evaluation
from tembr.evaluation.rates import Rate
from tembr.evaluation.spectrum_charts import group_charts
from tembr.evaluation.tables import Grid
from tembr.evaluation.trials import Trials, labels
from tembr.evaluation.voiceprint import Decisions

_SETTINGS = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0005, 0.0001)
_DET_TICKS = {float(ndtri(share / 100)): f"{share:g}" for share in (0.01, 0.1, 1, 2, 5, 10, 20, 50)}
_LENGTH_EDGES_SECONDS = (0, 2, 4, 8, 1000)
_THRESHOLD_ADVICE = (
    "Open the condition nearest to your calls. Take the loosest setting whose false accepts you "
    "can bear, and give it as TEMBR_FALSE_ACCEPT_RATE."
)


@dataclass(frozen=True)
class _Fold:
    """Closed until its title is clicked, but for a section's first."""

    title: str
    charts: Sequence[Chart]
    grids: Sequence[Grid] = ()


@dataclass(frozen=True)
class _Section:
    title: str
    grids: Sequence[Grid] = ()
    folds: Sequence[_Fold] = ()
    advice: str = ""


def _det_line(name: str, trials: Trials, colour: str) -> Line:
    """Rates beyond the axes run along them, so that a curve with no errors still shows."""
    deviates = ndtri(trials.ranking(trials.counted).curve())
    misses, false_accepts = np.clip(deviates, min(_DET_TICKS), max(_DET_TICKS))
    return Line(name, false_accepts, misses, colour)


def _det_chart(lines: Sequence[Line]) -> Chart:
    axes = Axis("False accepts, %", _DET_TICKS), Axis("False rejects, %", _DET_TICKS)
    return Chart("DET curve: lower and further left is better", lines, *axes)


def _score_chart(trials: Trials, threshold: float) -> Chart:
    kinds = {"own voice": trials.is_target, "impostor": trials.is_impostor}
    lines = [
        histogram(kind, scores, colour)
        for colour, (kind, chosen) in zip(PALETTE, kinds.items(), strict=False)
        if len(scores := trials.scores[chosen & (trials.scores > REFUSED)])
    ]
    top = max((line.y.max() for line in lines), default=1)
    lines.append(
        Line(
            "least threshold of /verify",
            np.full(2, threshold),
            np.array([0, top]),
            GREY,
            dashed=True,
        )
    )
    return Chart("Scores", lines, Axis("Log-likelihood ratio"), Axis("Density"))


def _settings_grid(name: str, trials: Trials, impostors: ImpostorQuantiles) -> Grid:
    rows: dict[str, tables.Row] = {
        f"{setting:g}": {
            "Least threshold of /verify": f"{impostors.threshold(setting, 1).score:.2f}",
            **tables.decision_row(Decisions.at(trials, impostors, setting).rates()),
        }
        for setting in _SETTINGS
        if setting >= impostors.finest_rate
    }
    return Grid.of(f"Each setting, {name}", "false_accept_rate", rows)


def _breakdown_grid(name: str, decisions: Decisions) -> Grid:
    trials = decisions.trials
    subsets = {
        f"{field}: {value}": labels(trials.probes, field) == value
        for field in ("gender", "group")
        for value in sorted({getattr(clip, field) for clip in trials.probes} - {""})
    }
    for low, high in pairwise(_LENGTH_EDGES_SECONDS):
        title = (
            f"speech: {low}–{high} s"
            if high < _LENGTH_EDGES_SECONDS[-1]
            else f"speech: over {low} s"
        )
        subsets[title] = (trials.probe_seconds >= low) & (trials.probe_seconds < high)
    rows: dict[str, tables.Row] = {
        title: {
            "EER": trials.equal_error_rate(trials.counted & chosen[:, None]),
            **tables.decision_row(decisions.rates(chosen)),
        }
        for title, chosen in subsets.items()
        if chosen.any()
    }
    return Grid.of(f"By gender, group and speech length, {name}", "Probes", rows)


def _condition_folds(result: Evaluation) -> Iterator[_Fold]:
    impostors = result.models.voiceprint.calibration.impostors
    threshold = impostors.threshold(result.figures.false_accept_rate, 1).score
    first = next(iter(result.decisions))
    to_compare = _det_line(first, result.decisions[first].trials, GREY)
    for name, decisions in result.decisions.items():
        trials = decisions.trials
        own = _det_line(name, trials, PALETTE[0])
        yield _Fold(
            name,
            [
                _det_chart([own] if name == first else [to_compare, own]),
                _score_chart(trials, threshold),
            ],
            [_settings_grid(name, trials, impostors), _breakdown_grid(name, decisions)],
        )


def _sections(result: Evaluation) -> Iterator[_Section]:
    figures = result.figures
    if figures.voiceprint:
        folds = list(_condition_folds(result))
        yield _Section("Choosing a threshold", folds=folds, advice=_THRESHOLD_ADVICE)
        yield _Section("Error rates", list(tables.condition_grids(figures)))
        yield _Section("Speakers", list(tables.speaker_grids(figures)))
    if figures.gender:
        yield _Section("Gender", list(tables.gender_grids(figures)))
    if figures.spectrum:
        folds = [
            _Fold(
                f"{method}, {group}" if group else method,
                list(group_charts(classifiers, method, result.models.spectrum)),
            )
            for method, by_group in result.classifiers.items()
            for group, classifiers in by_group.items()
        ]
        yield _Section("Linear classifiers", list(tables.spectrum_grids(figures)), folds)
    if figures.unreadable:
        rows: dict[str, tables.Row] = {
            path: {"Cause": cause} for path, cause in figures.unreadable.items()
        }
        yield _Section("Unreadable files", [Grid.of("Each counts as refused", "File", rows)])


def report(result: Evaluation, source: str) -> str:
    pages = Environment(
        loader=PackageLoader("tembr.evaluation", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    pages.tests["rate"] = lambda cell: isinstance(cell, Rate)
    pages.globals.update(width=WIDTH_POINTS, height=HEIGHT_POINTS)
    page = pages.get_template("report.html")
    return page.render(
        source=source, figures=result.figures, sections=list(_sections(result))
    ).lstrip()
