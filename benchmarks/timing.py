"""Times rivals in turns, so that a machine whose speed drifts treats them alike."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

_ROUNDS = 8


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    baseline: str = ""
    ratio: str = ""
    target: str = ""


@dataclass(frozen=True)
class Rival:
    work: Callable[[Any], object]
    inputs: Sequence[Any]
    clock: Callable[[], float] = time.process_time
    prepare: Callable[[], object] = lambda: None  # before each round, and not timed

    def milliseconds_each(self) -> float:
        self.prepare()
        started = self.clock()
        for each in self.inputs:
            self.work(each)
        return 1000 * (self.clock() - started) / len(self.inputs)


def _shown(milliseconds: float) -> str:
    return f"{milliseconds:.3g} ms" if milliseconds < 999 else f"{milliseconds / 1000:.3g} s"


def against(ratio: float, *, at_most: float | None = None, at_least: float | None = None) -> str:
    if at_most is not None:
        return f"≤ {at_most:g}, {'met' if ratio <= at_most else 'missed'}"
    return "" if at_least is None else f"≥ {at_least:g}, {'met' if ratio >= at_least else 'missed'}"


def compared(
    what: str, ours: Rival, baseline: Rival, *, at_most: float | None = None, rounds: int = _ROUNDS
) -> Row:
    """Of several rounds, the first only warms up."""
    times = [(ours.milliseconds_each(), baseline.milliseconds_each()) for _ in range(rounds)]
    times = times[1:] or times
    ratio = median(mine / theirs for mine, theirs in times)
    shown = (_shown(median(each)) for each in zip(*times, strict=True))
    return Row(what, *shown, f"{ratio:.2f}", against(ratio, at_most=at_most))
