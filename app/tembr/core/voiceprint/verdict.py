"""The one rule that turns evidence into a decision, for the service and for evaluation alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tembr.core.decisions import Decision, Reason
from tembr.core.sound.speech import MIN_SPEECH_SECONDS
from tembr.core.types import Seconds

# Of speech, in a live call. Before the first, a replay could hardly be recognised.
_EARLIEST_MATCH_SECONDS, _EARLIEST_REFUSAL_SECONDS, _LATEST_REFUSAL_SECONDS = 1.5, 4.0, 30.0
_HOPELESS_SCORE = -3.0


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
    awaits_more: bool = False  # a live call goes on, and has shown no match so far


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


def _could_go_either_way(evidence: Evidence, best: Candidate | None, reason: Reason | None) -> bool:
    if reason is None:
        return evidence.speech_seconds < _EARLIEST_MATCH_SECONDS
    if reason == "replayed" or evidence.speech_seconds >= _LATEST_REFUSAL_SECONDS:
        return False
    is_hopeless = reason != "several_voices" and (best is None or best.score < _HOPELESS_SCORE)
    return evidence.speech_seconds < _EARLIEST_REFUSAL_SECONDS or not is_hopeless


def verdict(evidence: Evidence) -> Verdict:
    if evidence.speech_seconds < evidence.min_speech_seconds:
        return Verdict("insufficient_speech", "too_little_speech")
    # An unfinished enrolment never matches, and must not stand in the way of one that can.
    best = next((each for each in evidence.candidates if each.ready), None)
    reason = _objection(evidence, best)
    if evidence.awaits_more and _could_go_either_way(evidence, best, reason):
        return Verdict("insufficient_speech", "too_little_speech", best)
    return Verdict("no_match" if reason else "match", reason, best)
