"""Which score a stranger passes how often, and so the threshold for a false-accept rate."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.model_file import FORMAT_VERSION, ModelFile
from tembr.core.types import Floats
from tembr.core.voiceprint.scoring import Cohort, LikelihoodRatio, Scorer

DEFAULT_FALSE_ACCEPT_RATE = 0.01
LOOSEST_FALSE_ACCEPT_RATE = 0.5
REFIT_SOURCE = "the enrolments"
# A rate is shown when this many pairs of speakers are expected to be falsely accepted at it.
_ERRORS_NEEDED = 10
# Files of format 1 state none of these. They suit the network of 0.1.0 on its own calibration
# speakers.
_FORMAT_1_USUAL = {"usual_decoy_cosine": 0.05, "usual_gallery_excess": 0.3, "usual_owner_score": 0}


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

    def raised(self, rise: float) -> float:
        return round(self.score + rise, 4)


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

    def exceeded_by(self, shares: Floats | float) -> Floats:
        """The score that such a share of impostors exceeds, in a single comparison."""
        beyond = np.maximum(np.log(self.rates[0]) - np.log(shares), 0)
        within = np.interp(np.log(shares), np.log(self.rates), self.scores)
        return np.asarray(within + self.decay * beyond)

    def at_least(self, other: "ImpostorQuantiles") -> "ImpostorQuantiles":
        """At every rate, the stricter of the two."""
        rates = np.union1d(self.rates, other.rates)
        return ImpostorQuantiles(
            rates.tolist(),
            np.maximum(self.exceeded_by(rates), other.exceeded_by(rates)).tolist(),
            max(self.decay, other.decay),
            min(self.finest_rate, other.finest_rate),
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
        rate = false_accept_rate / candidates
        # A score under zero favours "someone else", whatever the rate would allow.
        score = max(float(self.exceeded_by(rate)), 0.0)
        return Threshold(round(score, 4), extrapolated=rate < self.rates[0] * (1 - 1e-9))


# A refit by release 0.1.0 could lower thresholds, and kept no record of the earlier ones. These
# are that release's own, and stand in for them.
_FORMAT_1_IMPOSTORS = ImpostorQuantiles(
    rates=[0.0005, 0.001, 0.003, 0.01, 0.03, 0.1, 0.5],
    scores=[4.47, 4.06, 3.19, 2.07, 0.92, -0.56, -4.05],
    decay=0.8,
    finest_rate=LOOSEST_FALSE_ACCEPT_RATE,  # they show no rate of another calibration
)


def unrefitted(file: ModelFile) -> ModelFile:
    """As it was before `calibrate --from-enrolments`, if that kept a record."""
    header = dict(file.header)
    if "before_refit" not in header:
        return file
    del header["refitted_from"]
    header |= header.pop("before_refit")
    return ModelFile.pack("voiceprint", header, file.arrays)


def _stated_impostors(header: dict[str, Any]) -> ImpostorQuantiles:
    stated = ImpostorQuantiles(**header["tail"])
    if header.get("measured", {}).get("on") == REFIT_SOURCE and "before_refit" not in header:
        return stated.at_least(_FORMAT_1_IMPOSTORS)
    return stated


@dataclass(frozen=True)
class Calibration:
    scorer: Scorer
    impostors: ImpostorQuantiles  # for thresholds; a refit may have raised them
    # The calibration's own. Rises are measured from these, so that a refit shrinks none.
    usual_impostors: ImpostorQuantiles
    usual_decoy_cosine: float  # of impostors, on familiar audio
    usual_gallery_excess: float  # the most that needs no rise of the threshold
    usual_owner_score: float  # three in four owners reach it on clean speech
    landmarks: Floats | None = None  # (landmarks, dimensions), of a network from elsewhere

    @classmethod
    def from_file(cls, file: ModelFile) -> "Calibration":
        header, arrays = file.header, file.arrays
        nearest = int(header["cohort_nearest"])
        scale, shift = arrays["usual"].tolist()
        only_lowers = header.get("cohort_only_lowers", False)
        cohort = Cohort(arrays["centres"], arrays["cohort"], nearest, scale, shift, only_lowers)
        scorer = Scorer(cohort, LikelihoodRatio(arrays["slope"], arrays["offset"]))
        usual = {name: header.get(name, value) for name, value in _FORMAT_1_USUAL.items()}
        return cls(
            scorer,
            impostors=_stated_impostors(header),
            usual_impostors=_stated_impostors(header.get("before_refit", header)),
            landmarks=arrays.get("landmarks"),
            **usual,
        )

    @property
    def usual_threshold(self) -> float:
        """What one impostor in a hundred reaches on familiar audio."""
        return float(self.usual_impostors.exceeded_by(0.01))

    def written_into(self, file: ModelFile, header: dict[str, Any]) -> ModelFile:
        cohort = self.scorer.cohort
        arrays = {
            "centres": cohort.centres,
            "cohort": cohort.members,
            "usual": np.array([cohort.usual_scale, cohort.usual_shift]),
            **asdict(self.scorer.likelihood_ratio),
        }
        own = {
            "format_version": FORMAT_VERSION,
            "cohort_nearest": cohort.nearest,
            "cohort_only_lowers": cohort.only_lowers,
            "tail": asdict(self.impostors),
            **{name: getattr(self, name) for name in _FORMAT_1_USUAL},
        }
        return unrefitted(file).changed({**header, **own}, arrays)
