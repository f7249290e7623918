"""An evaluation's figures as tables, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

_WORST_SHOWN = 10
VOICEPRINT_ROWS = {
    "eer": "Equal error rate",
    "top_1": "Top-1",
    "cllr": "Cllr",
    "min_cllr": "Least Cllr",
    "identify_right": "Identify: rightly matched",
    "identify_wrong": "Identify: wrongly matched",
    "identify_strangers_matched": "Identify: strangers matched",
    "verify_false_reject": "Verify: owners refused",
    "verify_false_accept": "Verify: impostors passed",
    "verify_false_accept_same_gender": "Verify: same-gender impostors passed",
    "probes_refused": "Probes without enough speech",
    "enrolments_refused": "Enrolments refused",
}


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: list[list[Any]]


def shown(cell: object) -> str:
    return "–" if cell is None else str(cell)


def _share(value: float | None) -> str | None:
    return None if value is None else f"{value:.2%}"


def voiceprint_grids(figures: Mapping[str, Any]) -> Iterator[Grid]:
    if not (conditions := figures["voiceprint"]):
        return
    columns = list(conditions.values())
    rows = [[title, *(column[key] for column in columns)] for key, title in VOICEPRINT_ROWS.items()]
    for key, title in (
        ("eer_by_group", "Equal error rate, {}"),
        ("strangers_matched_by_gallery_size", "Strangers matched, {} enrolled"),
    ):
        if (
            len(names := max((column[key] for column in columns), key=len)) > 1
            or key != "eer_by_group"
        ):
            rows += [
                [title.format(name), *(column[key].get(name) for column in columns)]
                for name in names
            ]
    title = (
        f"Voiceprint, at a false-accept rate of {figures['false_accept_rate']:g} (95% intervals)"
    )
    yield Grid(title, ["", *conditions], rows)
    worst = list(columns[0]["speakers"].items())[:_WORST_SHOWN]
    yield Grid(
        f"The speakers with the most errors, {next(iter(conditions))}",
        ["Speaker", "Probes", "Top-1 errors", "False rejects", "Impostors accepted"],
        [[name, *counts.values()] for name, counts in worst],
    )
    if check := figures.get("other_voice_check"):
        yield Grid(
            "The other-voice check",
            ["Honest batches refused", "Mixed batches caught"],
            [list(check.values())],
        )


def gender_grids(figures: Mapping[str, Any]) -> Iterator[Grid]:
    for place, (condition, result) in enumerate(figures["gender"].items()):
        errors = result["errors"]
        columns = [(group, gender) for group in errors["fused"] for gender in ("male", "female")]
        yield Grid(
            f"Gender error, {condition}",
            ["", *(f"{group} {gender}".strip() for group, gender in columns)],
            [
                [name, *(errors[name][group][gender] for group, gender in columns)]
                for name in (("fused", "codes") if place else errors)
            ],
        )


def spectrum_grids(figures: Mapping[str, Any]) -> Iterator[Grid]:
    if not (methods := figures["spectrum"]):
        return
    columns = list(methods.values())
    rows = [
        [f"Top-1, {name}", *(column["top_1"][name] for column in columns)]
        for name in columns[0]["top_1"]
    ]
    for kind in ("predicted", "observed"):
        rows.append(
            [
                f"Error of a pair, {kind}",
                *(_share(column[f"{kind}_pair_error"]) for column in columns),
            ]
        )
    for key, title in (("all_frequencies", "a frequency"), ("h", "h(X)")):
        tests = [column["normality"] and column["normality"][key] for column in columns]
        rows.append(
            [
                f"χ² of {title}: median, share over 11.07",
                *(
                    f"{test['median_chi_square']}, {test['share_rejected']:.0%}"
                    if test
                    else "too few recordings"
                    for test in tests
                ),
            ]
        )
    worst = (list(column["errors_by_speaker"].items())[:3] for column in columns)
    rows.append(
        ["Most errors", *(", ".join(f"{name}: {count}" for name, count in each) for each in worst)]
    )
    yield Grid("Linear classifiers, clean", ["", *methods], rows)


def grids(figures: Mapping[str, Any]) -> list[Grid]:
    return [*voiceprint_grids(figures), *gender_grids(figures), *spectrum_grids(figures)]
