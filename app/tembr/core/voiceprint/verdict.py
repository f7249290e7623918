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
    graph_id: str = ""  # of the model that compared them

    @property
    def passes(self) -> bool:
        return self.ready and self.score >= self.threshold


class Evidence(NamedTuple):
    speech_seconds: Seconds  # of the main voice
    candidates: Iterable[Candidate]  # best first
    min_speech_seconds: Seconds = MIN_SPEECH_SECONDS
    voices: int = 1  # other than staff
    replayed: bool = False
    watchlist_hit: Candidate | None = None


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    reason: Reason | None  # None on a match
    best: Candidate | None = None  # the one who was judged

    @property
    def matched(self) -> Candidate | None:
        return self.best if self.decision == "match" else None


def _objection(evidence: Evidence, best: Candidate | None) -> Reason | None:
    if evidence.voices > 1:
        return "several_voices"
    if evidence.replayed:
        return "replayed"
    if (hit := evidence.watchlist_hit) and not (best and best.score >= hit.score):
        return "watchlist"
    return None if best and best.passes else "low_score"


def verdict(evidence: Evidence) -> Verdict:
    if evidence.speech_seconds < evidence.min_speech_seconds:
        return Verdict("insufficient_speech", "too_little_speech")
    # An unfinished enrolment never matches, and must not stand in the way of one that can.
    best = next((each for each in evidence.candidates if each.ready), None)
    reason = _objection(evidence, best)
    return Verdict("no_match" if reason else "match", reason, best)
