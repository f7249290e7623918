"""An evaluation's figures as tables, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from tembr.core.metrics import CHI_SQUARE_CRITICAL
from tembr.evaluation.figures import (
    ChiSquareTests,
    DecisionRates,
    Figures,
    GenderErrors,
    SpectrumFigures,
    SureAnswers,
)
from tembr.evaluation.rates import Rate

Cell = Rate | str | int | None
Row = dict[str, Cell]  # by column title

_WORST_SHOWN = 10
_WORST_NAMED = 3


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: list[list[Cell]]

    @classmethod
    def of(cls, title: str, row_kind: str, rows: Mapping[str, Row]) -> "Grid":
        """It has every column that any row has."""
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        cells: list[list[Cell]] = [[name, *map(row.get, columns)] for name, row in rows.items()]
        return cls(title, [row_kind, *columns], cells)


def verify_row(rates: DecisionRates) -> Row:
    return {
        "Owners refused": rates.verify_false_reject,
        "Impostors passed": rates.verify_false_accept,
        "Same-gender impostors passed": rates.verify_false_accept_same_gender,
        "Probes refused": rates.probes_refused,
    }


def identify_row(rates: DecisionRates) -> Row:
    return {
        "Top-1": rates.top_1,
        "Rightly matched": rates.identify_right,
        "Wrongly matched": rates.identify_wrong,
        "Strangers matched": rates.identify_strangers_matched,
    }


def decision_row(rates: DecisionRates) -> Row:
    """The gist of both `/verify` and `/identify`."""
    return {
        "Verify: impostors passed": rates.verify_false_accept,
        "Verify: owners refused": rates.verify_false_reject,
        "Identify: strangers matched": rates.identify_strangers_matched,
        "Identify: rightly matched": rates.identify_right,
    }


def condition_grids(figures: Figures) -> Iterator[Grid]:
    """Each has a row for each condition."""
    conditions = figures.voiceprint
    setting = f"at a false-accept rate of {figures.false_accept_rate:g}"
    errors: dict[str, Row] = {
        name: {
            "Equal error rate": each.eer,
            "Cllr": f"{each.cllr:.3f}",
            "Least Cllr": f"{each.min_cllr:.3f}",
            "Enrolments refused": each.enrolments_refused,
            "EER without them": each.eer_of_accepted,
        }
        for name, each in conditions.items()
    }
    by_group: dict[str, Row] = {
        name: {**each.eer_by_group}
        for name, each in conditions.items()
        if len(each.eer_by_group) > 1
    }
    alone: dict[str, Row] = {
        name: {
            "Owners refused": each.verify_false_reject_alone,
            "Impostors passed": each.verify_false_accept_alone,
        }
        for name, each in conditions.items()
    }
    by_size: dict[str, Row] = {
        name: {f"{size} enrolled": matched for size, matched in growth.items()}
        for name, each in conditions.items()
        if (growth := each.strangers_matched_by_gallery_size)
    }
    for title, rows in {
        "Voiceprints (95% intervals)": errors,
        "Equal error rate by group": by_group,
        f"Verify, {setting}": {name: verify_row(each) for name, each in conditions.items()},
        f"Identify, {setting}": {name: identify_row(each) for name, each in conditions.items()},
        "Verify, with one speaker enrolled at a time": alone,
        "Strangers matched as the gallery grows": by_size,
    }.items():
        if rows:
            yield Grid.of(title, "Condition", rows)


def speaker_grids(figures: Figures) -> Iterator[Grid]:
    for condition, first in islice(figures.voiceprint.items(), 1):
        if len(first.by_group) > 1:
            rows = {group: decision_row(rates) for group, rates in first.by_group.items()}
            yield Grid.of(f"Each group, {condition}", "Group", rows)
        yield Grid(
            f"The speakers with the most errors, {condition}",
            ["Speaker", "Probes", "Top-1 errors", "False rejects", "Impostors accepted"],
            [
                [name, own.probes, own.top_1_errors, own.false_rejects, own.impostors_accepted]
                for name, own in islice(first.speakers.items(), _WORST_SHOWN)
            ],
        )
    if figures.guards:
        yield Grid("The guards", ["", "Share"], [list(each) for each in figures.guards.items()])
    if check := figures.other_voice_check:
        yield Grid(
            "The other-voice check",
            ["Honest batches refused", "Mixed batches caught"],
            [[check.honest_batches_refused, check.mixed_batches_caught]],
        )


def _gender_row(groups: Mapping[str, GenderErrors]) -> Row:
    """Without the genders that a group lacks."""
    return {
        f"{group} {gender}".strip(): error
        for group, errors in groups.items()
        for gender, error in (("male", errors.male), ("female", errors.female))
        if error
    }


def _sure_row(groups: Mapping[str, SureAnswers]) -> Row:
    row: Row = {}
    for group, sure in groups.items():
        row[f"{group} share".strip()] = _share(sure.share_of_clips)
        row[f"{group} right".strip()] = sure.right
    return row


def gender_grids(figures: Figures) -> Iterator[Grid]:
    if not figures.gender:
        return
    for method in ("fused", "codes"):
        rows = {name: _gender_row(each.errors[method]) for name, each in figures.gender.items()}
        yield Grid.of(f"Gender error, {method}", "Condition", rows)
        rows = {name: _sure_row(each.sure_answers[method]) for name, each in figures.gender.items()}
        yield Grid.of(f"Answers with a confidence above 0.9, {method}", "Condition", rows)
    condition, first = next(iter(figures.gender.items()))
    rows = {method: _gender_row(groups) for method, groups in first.errors.items()}
    yield Grid.of(f"Gender error of the fusion's parts, {condition}", "Evidence", rows)


def _share(value: float | None) -> str | None:
    return None if value is None else f"{value:.2%}"


def _chi_square(tests: ChiSquareTests | None) -> str:
    if tests is None:
        return "too few recordings"
    return f"{tests.median_chi_square}, {tests.share_rejected:.0%}"


def _spectrum_column(figures: SpectrumFigures) -> dict[str, Cell]:
    normality, of_tests = figures.normality, f"median, share over {CHI_SQUARE_CRITICAL}"
    worst = islice(figures.errors_by_speaker.items(), _WORST_NAMED)
    return {
        **{f"Top-1, {name}": right for name, right in figures.top_1.items()},
        "Error of a pair, predicted": _share(figures.predicted_pair_error),
        "Error of a pair, observed": _share(figures.observed_pair_error),
        f"χ² of a frequency: {of_tests}": _chi_square(
            normality.all_frequencies if normality else None
        ),
        f"χ² of h(X): {of_tests}": _chi_square(normality.h if normality else None),
        "Most errors": ", ".join(f"{name}: {count}" for name, count in worst),
    }


def spectrum_grids(figures: Figures) -> Iterator[Grid]:
    rows: dict[str, Row] = {}
    for method, each in figures.spectrum.items():
        for title, cell in _spectrum_column(each).items():
            rows.setdefault(title, {})[method] = cell
    if rows:
        yield Grid.of("Linear classifiers, clean", "", rows)


def grids(figures: Figures) -> list[Grid]:
    return [
        *condition_grids(figures),
        *speaker_grids(figures),
        *gender_grids(figures),
        *spectrum_grids(figures),
    ]
