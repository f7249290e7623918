"""Opens a session with a key, starts its call with a ticket, and tells how it stands."""

import hashlib
import secrets
import time
from dataclasses import dataclass

from pydantic import TypeAdapter

from tembr import replies
from tembr.audio.live import LiveAudio
from tembr.core.errors import TembrError
from tembr.core.sound.detector import SpeechDetector
from tembr.service import describe
from tembr.service.calls.call import LOST_AFTER_SECONDS, Call, CallRequest, erased, failed
from tembr.service.calls.enrolling import EnrollingCall
from tembr.service.calls.matching import MatchingCall
from tembr.service.claims import Claims, require_ready
from tembr.service.enrolment import Enrolment
from tembr.service.identification import Identification
from tembr.store import sessions
from tembr.store.sessions import StoredSession

TICKET_SECONDS = 60
_KEPT_SECONDS = 3600
_REQUEST = TypeAdapter(CallRequest)


def _hash_of(ticket: str) -> str:
    return hashlib.sha256(ticket.encode(errors="replace")).hexdigest()


def _opening(session: StoredSession, request: CallRequest) -> replies.CallEvent:
    event = replies.CallEvent(session_id=session.id, purpose=session.purpose)
    if session.purpose != "identify":
        event.speaker_id = request.speaker_id
    if session.purpose != "enroll":
        event.decision, event.reason = "insufficient_speech", "too_little_speech"
    return event


@dataclass(frozen=True)
class Sessions:
    detector: SpeechDetector
    claims: Claims
    identification: Identification
    enrolment: Enrolment

    def _require_possible(self, request: CallRequest) -> None:
        """Whatever can be refused is, before anyone starts to talk."""
        claims = self.claims
        request.terms.comparer(claims.rosters.current(), claims.false_accept_rate)
        if application := request.application:
            with claims.store.reading() as reader:
                if application.known_in(reader, request.caller):
                    application.require_may_change()
        speakers = self.identification.named(request.search)
        if len(speakers) == 1:
            claims.attempts.require_open(speakers[0].standing)
        if request.purpose == "verify":
            require_ready(speakers[0])

    def open(self, request: CallRequest) -> replies.Session:
        with self.claims.audit.refusals("session", request.caller, request.speaker_id):
            self._require_possible(request)
        ticket, ends_at = secrets.token_hex(24), time.time() + TICKET_SECONDS
        with self.claims.store.noting() as writer:
            session = StoredSession(
                id=secrets.token_hex(16),
                purpose=request.purpose,
                ticket_hash=_hash_of(ticket),
                speaker_hash=request.speaker_id and writer.state.speaker_hash(request.speaker_id),
                is_final=False,
                ends_at=ends_at,
                content=_REQUEST.dump_json(request),
            )
            sessions.add(writer, session)
        return replies.Session(
            session_id=session.id,
            stream_path=f"/streams/{ticket}",
            expires_at=describe.moment(ends_at),
        )

    def start(self, ticket: str) -> Call:
        refusal = TembrError(
            "forbidden", "The ticket is wrong, used or expired. Open a new session."
        )
        # Anyone can send a ticket, so a wrong one must not cost a write.
        with self.claims.store.reading() as reader:
            session = sessions.waiting_for(reader, _hash_of(ticket), time.time())
        if not session or not session.content:
            raise refusal
        request = _REQUEST.validate_json(session.content)
        parts = session, request, LiveAudio(self.detector, request.audio), self.claims
        call = (
            EnrollingCall(*parts, self.enrolment)
            if request.application
            else MatchingCall(*parts, self.identification)
        )
        with self.claims.store.noting() as writer:
            if not sessions.use_ticket(writer, session):
                raise refusal
            opening = _opening(session, request).model_dump_json().encode()
            ends_at = time.time() + LOST_AFTER_SECONDS
            sessions.update(writer, session._replace(content=opening, ends_at=ends_at))
        return call

    def latest(self, session_id: str) -> replies.CallEvent:
        with self.claims.store.reading() as reader:
            session = sessions.with_id(reader, session_id) if session_id.isalnum() else None
        if session is None:
            raise TembrError("unknown_session", "No session has this id. Each is kept for an hour.")
        if session.content is None:
            return failed(session, erased())
        if not session.is_final and session.ends_at < time.time():
            cause = (
                "Nobody used the ticket in time."
                if session.ticket_hash
                else "The call's process was lost."
            )
            return failed(session, TembrError("upload_timeout", cause))
        if session.ticket_hash:
            return _opening(session, _REQUEST.validate_json(session.content))
        return replies.CallEvent.model_validate_json(session.content)

    def prune_some(self) -> bool:
        with self.claims.store.reading() as reader:
            old = sessions.ended_before(reader, time.time() - _KEPT_SECONDS)
        if old:
            with self.claims.store.noting() as writer:
                sessions.remove(writer, old)
        return bool(old)
