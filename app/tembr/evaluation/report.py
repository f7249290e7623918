"""One self-contained page for someone who must choose a threshold."""

from collections.abc import Iterator
from html import escape
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from tembr.core.metrics import REFUSED
from tembr.core.spectrum.features import SpectrumMethod
from tembr.core.spectrum.linear import family
from tembr.core.types import Floats
from tembr.core.voiceprint.calibration import ImpostorQuantiles
from tembr.evaluation import tables
from tembr.evaluation.charts import Axis, Line, chart, histogram
from tembr.evaluation.protocol import Evaluation
from tembr.evaluation.spectrum import GroupClassifiers
from tembr.evaluation.tables import Grid
from tembr.evaluation.trials import Trials, labels
from tembr.evaluation.voiceprint import Decisions

_SETTINGS = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0005, 0.0001)
_DET_TICKS = {float(ndtri(share / 100)): f"{share:g}" for share in (0.01, 0.1, 1, 2, 5, 10, 20, 50)}
_LENGTH_EDGES_SECONDS = (0, 2, 4, 8, 1000)
_SPECTRA_A_CHART = 8
_STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#1d2529;
max-width:1120px;margin:2rem auto;padding:0 1rem}
h2{margin-top:2.5rem;border-bottom:2px solid #0b7285}.scroll{overflow-x:auto;margin:1.5rem 0}
table{border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}
caption,figcaption{font-weight:600;text-align:left;padding-bottom:.4rem}caption{white-space:nowrap}
td,th{padding:.3rem .7rem;border-bottom:1px solid #e3e7ea;text-align:right}
td:first-child,th:first-child{text-align:left}figure{margin:0}svg{font-size:11px;fill:#49555b}
.charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(440px,100%),1fr));gap:1.5rem}
.legend{font-size:13px;margin:0}.legend span{margin-right:.8rem;display:inline-block}
"""


def _table(grid: Grid) -> str:
    header = "".join(f"<th>{escape(name)}</th>" for name in grid.header)
    rows = "".join(
        "<tr>"
        + "".join(f"<td>{escape('–' if cell is None else str(cell))}</td>" for cell in row)
        + "</tr>"
        for row in grid.rows
    )
    return (
        f'<div class="scroll"><table><caption>{escape(grid.title)}</caption>'
        f"<tr>{header}</tr>{rows}</table></div>"
    )


def _charts(figures: list[str]) -> str:
    return f'<div class="charts">{"".join(figures)}</div>'


def _det_chart(conditions: dict[str, Trials]) -> str:
    lines = []
    for colour, (name, trials) in enumerate(conditions.items()):
        misses, false_accepts = ndtri(
            np.clip(trials.ranking(trials.counted).curve(), 1e-6, 1 - 1e-6)
        )
        lines.append(Line(name, false_accepts, misses, colour))
    axes = Axis("False accepts, %", _DET_TICKS), Axis("False rejects, %", _DET_TICKS)
    return chart("DET curve: lower and further left is better", lines, *axes)


def _score_chart(name: str, trials: Trials, threshold: float) -> str:
    kinds = {"own voice": trials.is_target, "impostor": trials.is_impostor}
    lines = [
        histogram(kind, scores, colour)
        for colour, (kind, chosen) in enumerate(kinds.items())
        if len(scores := trials.scores[chosen & (trials.scores > REFUSED)])
    ]
    top = max((line.y.max() for line in lines), default=1)
    lines.append(
        Line("threshold of /verify", np.full(2, threshold), np.array([0, top]), 5, dashed=True)
    )
    return chart(f"Scores, {name}", lines, "Log-likelihood ratio", "Density")


def _settings_grid(name: str, trials: Trials, tail: ImpostorQuantiles) -> Grid:
    rows: dict[str, tables.Row] = {
        f"{setting:g}": {
            "Threshold of /verify": f"{tail.threshold(setting, 1).score:.2f}",
            **tables.decision_row(Decisions.at(trials, tail, setting).rates()),
        }
        for setting in _SETTINGS
        if setting >= tail.finest_rate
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


def _voiceprint_section(result: Evaluation) -> Iterator[str]:
    tail = result.models.voiceprint.calibration.tail
    threshold = tail.threshold(result.figures.false_accept_rate, 1).score
    conditions = {name: decisions.trials for name, decisions in result.decisions.items()}
    yield (
        "<h2>Choosing a threshold</h2><p>Find the condition nearest to your calls. "
        "Take the loosest "
    )
    yield (
        "setting whose false accepts you can bear, "
        "and give it as <code>TEMBR_FALSE_ACCEPT_RATE</code>.</p>"
    )
    yield _charts(
        [_det_chart(conditions), *(_score_chart(*item, threshold) for item in conditions.items())]
    )
    yield from (_table(_settings_grid(*item, tail)) for item in conditions.items())
    yield "<h2>Where the errors are</h2>"
    yield from map(_table, tables.condition_grids(result.figures))
    yield from map(_table, tables.speaker_grids(result.figures))
    yield _table(_breakdown_grid(*next(iter(result.decisions.items()))))


def _pair_charts(classifiers: GroupClassifiers, about: str) -> Iterator[str]:
    pair = int(classifiers.voters.predicted_errors.argmax())
    first, second = classifiers.pairs[pair]
    names, at = (
        f"{classifiers.names[first]} and {classifiers.names[second]}",
        family(classifiers.moments[first], classifiers.moments[second]),
    )
    s = np.linspace(0.01, 0.99, 99)
    errors = np.array([100 * at(value).predicted_error for value in s])
    yield chart(
        f"ε against s for the closest pair, {names} ({about})",
        [Line("", s, errors, 0)],
        "s",
        "Predicted error, %",
    )
    lines = []
    for colour, speaker in enumerate((first, second)):
        h = classifiers.h(
            pair, max(classifiers.takes[speaker], classifiers.probes[speaker], key=len)
        )
        if len(h) > 1 and h.std() > 1e-9 * np.abs(h).max():
            x = np.linspace(-3, 3, 61)
            normal = np.exp(-x * x / 2) / (h.std() * np.sqrt(2 * np.pi))
            lines += [
                histogram(classifiers.names[speaker], h, colour, 8),
                Line("", h.mean() + x * h.std(), normal, colour, dashed=True),
            ]
    if lines:
        yield chart(f"h(X) with its fitted normals, {names} ({about})", lines, "h(X)", "Density")


def _group_charts(
    classifiers: GroupClassifiers, method: SpectrumMethod, group: str, frequencies_hz: Floats
) -> Iterator[str]:
    about = f"{method}, {group}".rstrip(", ")
    lines = [
        Line(name, frequencies_hz, moments.mean, colour)
        for colour, (name, moments) in enumerate(
            zip(classifiers.names, classifiers.moments, strict=True)
        )
    ]
    for start in range(0, len(lines), _SPECTRA_A_CHART):
        level = "Log power" if method == "spectrum" else "Magnitude"
        yield chart(
            f"Speakers' mean spectra ({about})",
            lines[start : start + _SPECTRA_A_CHART],
            "Hz",
            level,
        )
    if classifiers.pairs:
        yield from _pair_charts(classifiers, about)


def report(result: Evaluation, source: str) -> str:
    figures = result.figures
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width,initial-scale=1">',
        f"<title>Tembr on {escape(source)}</title><style>{_STYLE}</style><h1>Tembr on "
        f"{escape(source)}</h1>",
        f"<p>{figures.clips} clips, voiceprint model <code>{figures.model[:12]}</code>. ",
        "Brackets hold 95% intervals, from resampling the speakers.</p>",
    ]
    if result.decisions:
        parts += _voiceprint_section(result)
    if figures.gender:
        parts += ["<h2>Gender</h2>", *map(_table, tables.gender_grids(figures))]
    if result.classifiers:
        parts += ["<h2>Linear classifiers</h2>", *map(_table, tables.spectrum_grids(figures))]
    for method, groups in result.classifiers.items():
        frequencies_hz = result.models.spectrum.frequencies_hz(method)
        parts.append(
            _charts(
                [
                    each
                    for group, classifiers in groups.items()
                    for each in _group_charts(classifiers, method, group, frequencies_hz)
                ]
            )
        )
    return "\n".join([*parts, "</html>\n"])
