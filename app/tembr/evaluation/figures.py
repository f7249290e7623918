"""What an evaluation measures. The fields' names are the keys that `--json` prints.

A rate is None where there were no trials of its kind.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

from tembr.core.spectrum.features import SpectrumMethod
from tembr.evaluation.rates import Rate


@dataclass(frozen=True)
class DecisionRates:
    """What the service answers at one false-accept rate."""

    top_1: Rate | None
    identify_right: Rate | None
    identify_wrong: Rate | None
    identify_strangers_matched: Rate | None
    verify_false_reject: Rate | None
    verify_false_accept: Rate | None
    verify_false_accept_same_gender: Rate | None
    probes_refused: Rate | None


@dataclass(frozen=True)
class SpeakerErrors:
    probes: int
    top_1_errors: int
    false_rejects: int
    impostors_accepted: int

    @property
    def total(self) -> int:
        return self.top_1_errors + self.false_rejects + self.impostors_accepted


@dataclass(frozen=True)
class VoiceprintFigures(DecisionRates):
    """In one condition."""

    eer: Rate | None
    eer_of_accepted: Rate | None  # without the speakers whose enrolment was refused
    eer_by_group: dict[str, Rate | None]
    by_group: dict[str, DecisionRates]
    verify_false_accept_alone: Rate | None  # with one speaker enrolled at a time
    verify_false_reject_alone: Rate | None
    cllr: float
    min_cllr: float
    target_trials: int
    other_trials: int
    speakers: dict[str, SpeakerErrors]  # the worst first
    enrolments_refused: int
    strangers_matched_by_gallery_size: dict[int, Rate | None]


@dataclass(frozen=True)
class OtherVoiceFigures:
    honest_batches_refused: Rate | None
    mixed_batches_caught: Rate | None


@dataclass(frozen=True)
class GenderErrors:
    male: Rate | None
    female: Rate | None


@dataclass(frozen=True)
class SureAnswers:
    share_of_clips: float
    right: Rate | None


@dataclass(frozen=True)
class GenderFigures:
    """In one condition."""

    errors: dict[str, dict[str, GenderErrors]]  # by method, then by group
    mean_confidence: float
    share_right: float
    # Of the answers with a confidence above 0.9; by method, then by group.
    sure_answers: dict[str, dict[str, SureAnswers]]
    error_when_99_percent_sure: Rate | None
    fused_errors_by_speaker: dict[str, int]  # the worst first


@dataclass(frozen=True)
class ChiSquareTests:
    tests: int
    median_chi_square: float
    share_rejected: float


@dataclass(frozen=True)
class Normality:
    critical_chi_square: float
    all_frequencies: ChiSquareTests
    h: ChiSquareTests
    by_frequency_hz: dict[str, ChiSquareTests]


@dataclass(frozen=True)
class SpectrumFigures:
    """Of one method, on clean recordings."""

    top_1: dict[str, Rate | None]  # of all probes, and by group and session
    errors_by_speaker: dict[str, int]  # the worst first
    predicted_pair_error: float | None
    observed_pair_error: float | None
    normality: Normality | None  # None with too few recordings


@dataclass
class Figures:
    model: str  # the voiceprint model's fingerprint
    false_accept_rate: float
    clips: int
    unreadable: dict[str, str]  # each path's cause
    voiceprint: dict[str, VoiceprintFigures] = field(default_factory=dict)  # by condition
    spectrum: dict[SpectrumMethod, SpectrumFigures] = field(default_factory=dict)
    gender: dict[str, GenderFigures] = field(default_factory=dict)  # by condition
    other_voice_check: OtherVoiceFigures | None = None
    guards: dict[str, Rate | None] | None = None  # by what happened

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}
