"""What every live call does: hear a second, tell how it stands, and end in a final state."""

import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tembr import replies
from tembr.audio.live import LiveAudio
from tembr.audio.reader import Recording
from tembr.core.audio_options import AudioOptions
from tembr.core.decisions import Purpose
from tembr.core.errors import TembrError
from tembr.core.sound.passages import Passage
from tembr.core.sound.speech import spoken
from tembr.core.voiceprint.call_voices import CallVoices
from tembr.service import hearing
from tembr.service.audit import Caller
from tembr.service.claims import Claims
from tembr.service.enrolment import Application
from tembr.service.identification import Search
from tembr.service.probes import Terms
from tembr.service.roster import just_changed
from tembr.store import sessions
from tembr.store.notes import NoteWriter
from tembr.store.sessions import StoredSession

# A call writes every few seconds, so one that has not for this long has lost its process.
LOST_AFTER_SECONDS = 30


@dataclass(frozen=True)
class CallRequest:
    caller: Caller
    purpose: Purpose
    protocol: replies.CallProtocol
    audio: AudioOptions
    terms: Terms
    search: Search  # among one speaker, to verify them
    application: Application | None

    @property
    def speaker_id(self) -> str | None:
        """Whom it claims to be, or enrols."""
        if self.application:
            return self.application.speaker_id
        return ids[0] if len(ids := self.search.distinct_ids) == 1 else None


def erased() -> TembrError:
    return TembrError("unknown_speaker", "The speaker was erased.")


def failed(session: StoredSession, error: TembrError, **more: Any) -> replies.CallEvent:
    return replies.CallEvent(
        session_id=session.id,
        purpose=session.purpose,
        final=True,
        ended="error",
        error=replies.CallError(code=error.code, detail=error.detail),
        **more,
    )


def _for_any_key(event: replies.CallEvent) -> bytes:
    """What is stored names no speaker but the call's own, whose erasure then removes it."""
    shown: dict[str, Any] = {
        name: None for name in ("watchlist_speaker_id", "duplicate_of") if hasattr(event, name)
    }
    if candidates := getattr(event, "candidates", None):
        shown["candidates"] = [
            each for each in candidates if each["speaker_id"] == event.speaker_id
        ]
    return event.model_copy(update=shown).model_dump_json().encode()


class Call(ABC):
    """One thread at a time uses it."""

    def __init__(
        self,
        session: StoredSession,
        request: CallRequest,
        audio: LiveAudio,
        claims: Claims,
        *,
        with_decoys: bool = False,
    ) -> None:
        self.request, self.audio, self._session, self._claims = request, audio, session, claims
        self._roster = roster = claims.rosters.current()
        self._graph_ids, self._state = set(roster.models), roster.state
        self._voices = CallVoices(
            claims.network, [*roster.models.values()], with_decoys=with_decoys
        )
        self._latest_speech = spoken(Passage.empty())

    def hear(self, content: bytes) -> replies.CallEvent:
        """With no content it only shows that the call is alive, and notices an erasure."""
        has_news = self._add(self.audio.feed(content))
        return self._event(has_news=has_news, ending=None)

    def finish(self, content: bytes, ending: replies.Ending) -> replies.CallEvent:
        self._add([*self.audio.feed(content), *self.audio.finish()])
        return self._event(has_news=True, ending=ending)

    def fail(self, error: TembrError) -> replies.CallEvent:
        event = failed(self._session, error, audio_seconds=self.audio.seconds)
        action = "enrol" if self.request.application else self.request.purpose
        self._claims.audit.refusal(action, self.request.caller, self.request.speaker_id, error)
        with suppress(TembrError), self._claims.store.noting() as writer:
            self._save(writer, event, self.request.speaker_id)
        return event

    def _add(self, passages: list[Passage]) -> bool:
        self._roster = self._claims.rosters.current(self._state)
        if not self._roster.models.keys() <= self._graph_ids:
            raise just_changed()
        with_speech = [passage for passage in passages if passage.is_speech.any()]
        for passage in with_speech:
            self._before_speech(passage)
            self._latest_speech = replace(spoken(passage), clipped_share=self.audio.clipped_share)
            self._voices.add(self._latest_speech, hearing.staff_search(self._roster))
        return bool(with_speech)

    @property
    def _heard(self) -> hearing.Heard:
        return hearing.Heard(Recording(self._latest_speech, truncated=False), self._voices.voices)

    def _event_of(self, fields: dict[str, Any], ending: replies.Ending | None) -> replies.CallEvent:
        return replies.CallEvent(
            **fields,
            session_id=self._session.id,
            purpose=self._session.purpose,
            audio_seconds=self.audio.seconds,
            final=ending is not None,
            ended=ending,
        )

    def _save(self, writer: NoteWriter, event: replies.CallEvent, speaker_id: str | None) -> None:
        self._state = writer.state
        latest = self._session._replace(
            speaker_hash=speaker_id and writer.state.speaker_hash(speaker_id),
            is_final=event.final,
            ends_at=time.time() + (0 if event.final else LOST_AFTER_SECONDS),
            content=_for_any_key(event),
        )
        if not sessions.update(writer, latest):
            raise erased()

    @abstractmethod
    def _before_speech(self, passage: Passage) -> None: ...

    @abstractmethod
    def _event(self, *, has_news: bool, ending: replies.Ending | None) -> replies.CallEvent:
        """It is saved before anyone sees it."""
