"""Which score a stranger passes how often, and so the threshold for a false-accept rate."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.model_file import ModelFile
from tembr.core.types import Floats
from tembr.core.voiceprint.scoring import Cohort, LikelihoodRatio, Scorer

DEFAULT_FALSE_ACCEPT_RATE = 0.01
LOOSEST_FALSE_ACCEPT_RATE = 0.5
# A rate is shown when this many pairs of speakers are expected to be falsely accepted at it.
_ERRORS_NEEDED = 10


def speakers_needed(rate: float) -> int:
    return math.ceil((1 + math.sqrt(1 + 8 * _ERRORS_NEEDED / rate)) / 2)


def finest_rate(speaker_pairs: int) -> float:
    """Rounded up to 1, 2 or 5 times a power of ten."""
    rate = _ERRORS_NEEDED / speaker_pairs
    exponent = math.floor(math.log10(rate))
    steps = (float(f"{digit}e{exponent}") for digit in (1, 2, 5, 10))
    return min(next(step for step in steps if step >= rate), LOOSEST_FALSE_ACCEPT_RATE)


@dataclass(frozen=True)
class Threshold:
    score: float
    extrapolated: bool


@dataclass(frozen=True)
class ImpostorQuantiles:
    """The impostors' scores, as a few quantiles: nothing in it belongs to one speaker."""

    rates: list[float]  # rising; of a single comparison
    scores: list[float]  # what impostors exceed at each rate
    decay: float  # past the table, the rise in score that makes false accepts e times rarer
    finest_rate: float

    @classmethod
    def fit(cls, conditions: Sequence[Floats], speaker_pairs: int) -> "ImpostorQuantiles":
        """From each condition's impostor scores. At every rate the worst condition counts."""
        finest = finest_rate(speaker_pairs)
        rates = np.geomspace(finest / 2, LOOSEST_FALSE_ACCEPT_RATE, 24)
        scores = np.max([np.quantile(each, 1 - rates) for each in conditions], axis=0)
        # An exponential tail is cautious: scores are closer to normal, which falls faster.
        pooled = np.concatenate(conditions)
        start = np.quantile(pooled, 1 - min(5 * finest, 0.5))
        decay = float(np.mean(pooled[pooled >= start] - start))
        return cls(rates.tolist(), scores.tolist(), decay, finest)

    def backed_by(self, earlier: "ImpostorQuantiles") -> "ImpostorQuantiles":
        """For rates that only `earlier` shows, the stricter of its scores and this tail's."""
        finer = [
            (rate, max(score, self.scores[0] + self.decay * math.log(self.rates[0] / rate)))
            for rate, score in zip(earlier.rates, earlier.scores, strict=True)
            if rate < self.rates[0]
        ]
        return ImpostorQuantiles(
            [rate for rate, _ in finer] + self.rates,
            [score for _, score in finer] + self.scores,
            self.decay,
            min(self.finest_rate, earlier.finest_rate),
        )

    def require(self, false_accept_rate: float) -> None:
        if false_accept_rate < self.finest_rate:
            raise TembrError(
                "unsupported_rate",
                f"The calibration can show false-accept rates down to {self.finest_rate:g}, not "
                f"{false_accept_rate:g}. That needs at least "
                f"{speakers_needed(max(false_accept_rate, 1e-15)):,} speakers recorded alike: run "
                "`tembr calibrate MANIFEST` or `tembr calibrate --from-enrolments` with so many.",
            )

    def threshold(self, false_accept_rate: float, candidates: int) -> Threshold:
        """What the best of `candidates` must reach for a stranger to match at most so often."""
        # Someone who claims a single identity picks one of their own gender, and passes up to
        # twice as often as the mixed impostors of the table.
        rate = false_accept_rate / (candidates + 1)
        score = float(np.interp(math.log(rate), np.log(self.rates), self.scores))
        beyond = max(math.log(self.rates[0] / rate), 0.0)
        # A score under zero favours "someone else", whatever the rate would allow.
        return Threshold(round(max(score + self.decay * beyond, 0.0), 4), beyond > 1e-9)


@dataclass(frozen=True)
class Calibration:
    scorer: Scorer
    impostors: ImpostorQuantiles

    @classmethod
    def from_file(cls, file: ModelFile) -> "Calibration":
        header, arrays = file.header, file.arrays
        nearest = int(header["cohort_nearest"])
        cohort = Cohort(arrays["centres"], arrays["cohort"], nearest, *arrays["usual"].tolist())
        scorer = Scorer(cohort, LikelihoodRatio(arrays["slope"], arrays["offset"]))
        return cls(scorer, ImpostorQuantiles(**header["tail"]))

    def written_into(self, file: ModelFile, header: dict[str, Any]) -> ModelFile:
        cohort = self.scorer.cohort
        arrays = {
            "centres": cohort.centres,
            "cohort": cohort.members,
            "usual": np.array([cohort.usual_scale, cohort.usual_shift]),
            **asdict(self.scorer.likelihood_ratio),
        }
        own = {"cohort_nearest": cohort.nearest, "tail": asdict(self.impostors)}
        return file.changed({**header, **own}, arrays)
