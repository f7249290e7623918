"""The one rule that turns evidence into a decision, for the service and for evaluation alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tembr.core.decisions import Decision, Reason
from tembr.core.sound.speech import MIN_SPEECH_SECONDS
from tembr.core.types import Seconds


class Candidate(NamedTuple):
    """One enrolled speaker, compared with the probe."""

    speaker_id: str
    score: float
    threshold: float
    ready: bool  # has enough speech to be matched


class Evidence(NamedTuple):
    speech_seconds: Seconds
    candidates: Iterable[Candidate]  # best first
    min_speech_seconds: Seconds = MIN_SPEECH_SECONDS


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    reason: Reason | None  # None on a match
    best: Candidate | None = None  # the one who was judged

    @property
    def matched(self) -> Candidate | None:
        return self.best if self.decision == "match" else None


def verdict(evidence: Evidence) -> Verdict:
    if evidence.speech_seconds < evidence.min_speech_seconds:
        return Verdict("insufficient_speech", "too_little_speech")
    # An unfinished enrolment never matches, and must not stand in the way of one that can.
    best = next((each for each in evidence.candidates if each.ready), None)
    if best is None or not best.score >= best.threshold:
        return Verdict("no_match", "low_score", best)
    return Verdict("match", None, best)
