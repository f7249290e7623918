"""What verifying and identifying share: the request, the evidence and the reply's fields."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tembr import replies
from tembr.audio.reader import AudioReader, Recording, Upload
from tembr.core.audio_options import AudioOptions
from tembr.core.errors import TembrError
from tembr.core.sound.speech import MIN_SPEECH_SECONDS
from tembr.core.types import Seconds
from tembr.core.voiceprint.verdict import Candidate, Evidence, Verdict, verdict
from tembr.core.voiceprint.voices import Voice
from tembr.service import describe
from tembr.service.audit import Caller
from tembr.service.comparison import Comparer
from tembr.service.hearing import Heard
from tembr.service.roster import Roster
from tembr.store.records import StoredSpeaker

_HASHED_BYTES = 2**20


@dataclass(frozen=True)
class Terms:
    """What a caller may ask of a decision."""

    false_accept_rate: float | None = None
    min_speech_seconds: Seconds = MIN_SPEECH_SECONDS

    def comparer(self, roster: Roster, service_rate: float) -> Comparer:
        rate = self.false_accept_rate or service_rate
        if rate > service_rate:
            detail = (
                f"`false_accept_rate` may be stricter than the service's {service_rate:g}, "
                "never looser."
            )
            raise TembrError("unsupported_rate", detail)
        for model in roster.models.values():
            model.calibration.impostors.require(rate)
        return Comparer(roster, rate)


@dataclass(frozen=True)
class Probe:
    upload: Upload
    audio: AudioOptions
    terms: Terms

    def digest(self, caller: Caller, *more: object) -> str:
        """The same only for a retry of this very request."""
        digest = hashlib.sha256(repr((caller, self.audio, self.terms, more)).encode())
        self.upload.file.seek(0)
        while chunk := self.upload.file.read(_HASHED_BYTES):
            self.upload.checkpoint()
            digest.update(chunk)
        return digest.hexdigest()

    def recording(self, reader: AudioReader) -> Recording:
        [recording] = reader.read([self.upload], self.audio)
        return recording


@dataclass(frozen=True)
class Trial:
    """A probe's voices, on their way to a verdict."""

    heard: Heard
    comparer: Comparer
    min_speech_seconds: Seconds
    watchlist_hit: Candidate | None = None
    candidates: Sequence[Candidate] = ()
    searched: int = 1
    replayed: bool = False
    awaits_more: bool = False  # as in `Evidence`
    leeway: float = 0  # under the threshold, for a live call that has matched already

    @classmethod
    def of(cls, probe: Heard, comparer: Comparer, terms: Terms) -> "Trial":
        trial = cls(probe, comparer, terms.min_speech_seconds)
        callers = probe.voices.callers if trial.voice else []
        return replace(trial, watchlist_hit=comparer.watchlist_hit(callers))

    @property
    def voice(self) -> Voice | None:
        """The main one, if it has enough speech to be scored."""
        enough = self.heard.seconds >= self.min_speech_seconds
        return self.heard.voices.main if enough else None

    @cached_property
    def verdict(self) -> Verdict:
        return verdict(
            Evidence(
                self.heard.seconds,
                self.candidates,
                self.min_speech_seconds,
                len(self.heard.voices.callers),
                self.replayed,
                self.watchlist_hit,
                self.awaits_more,
            )
        )

    def among(self, speakers: Sequence[StoredSpeaker], searched: int = 0) -> "Trial":
        """`searched` is for speakers who are the best of more, and counts those who can match."""
        voice, searched = self.voice, searched or sum(each.voiceprint.ready for each in speakers)
        candidates = [
            each._replace(threshold=round(each.threshold - self.leeway, 4))
            for each in (self.comparer.candidates(voice, speakers, searched) if voice else [])
        ]
        return replace(self, candidates=candidates, searched=searched)

    def throughout(self, speaker: StoredSpeaker) -> "Trial":
        """If this speaker would pass, some of the voice may be someone else after all."""
        if not self.verdict.matched:
            return self
        voices = self.heard.voices.beside_claim(lambda part: self.comparer.score(part, speaker))
        return replace(self, heard=replace(self.heard, voices=voices))

    def judged(self, caller: Caller, graph_id: str | None = None) -> dict[str, Any]:
        """The fields of `replies.Judged`. `graph_id` is for a trial that judged nobody."""
        answer, hit, roster = self.verdict, self.watchlist_hit, self.comparer.roster
        graph_id = answer.best.graph_id if answer.best else graph_id or roster.model.graph_id
        threshold = self.comparer.threshold(graph_id, self.searched)
        return describe.heard(self.heard, roster.model_of(graph_id).file) | {
            "decision": answer.decision,
            "reason": answer.reason,
            "threshold": answer.best.threshold if answer.best else threshold.score,
            "threshold_extrapolated": threshold.extrapolated,
            "false_accept_rate": self.comparer.false_accept_rate,
            "watchlist_hit": hit is not None,
            "watchlist_speaker_id": hit.speaker_id if hit and caller.is_admin else None,
        }

    def audited(self, reply: replies.Judged) -> dict[str, object]:
        """The fields of the audit line."""
        shown = {"decision", "reason", "threshold", "model", "speech_seconds", "quality"}
        best, hit, state = self.verdict.best, self.watchlist_hit, self.comparer.roster.state
        return reply.model_dump(include=shown) | {
            "score": best and best.score,
            "watchlist_speaker": hit and state.speaker_hash(hit.speaker_id),
        }
