"""Times rivals in turns, so that a machine whose speed drifts treats them alike."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

_ROUNDS = 7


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

    def milliseconds_each(self) -> float:
        started = self.clock()
        for each in self.inputs:
            self.work(each)
        return 1000 * (self.clock() - started) / len(self.inputs)


def compared(what: str, ours: Rival, baseline: Rival, *, at_most: float) -> Row:
    rounds = [(ours.milliseconds_each(), baseline.milliseconds_each()) for _ in range(_ROUNDS + 1)][
        1:
    ]
    ours_ms, baseline_ms = map(median, zip(*rounds, strict=True))
    ratio = median(mine / theirs for mine, theirs in rounds)
    verdict = "met" if ratio <= at_most else "MISSED"
    return Row(
        what,
        f"{ours_ms:.3g} ms",
        f"{baseline_ms:.3g} ms",
        f"{ratio:.2f}",
        f"≤ {at_most:g}, {verdict}",
    )
