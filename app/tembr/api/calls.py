"""The routes that open a live call's session, and tell how it stands."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from tembr import replies
from tembr.api.access import Role
from tembr.api.admitted_route import AdmittedRoute
from tembr.api.dependencies import TAKES_KEY, TheCaller, TheKey, TheService
from tembr.api.forms import ApplicationFields, AudioForm, SearchFields, SpeakerId, TermsFields
from tembr.api.problems import documented
from tembr.core.audio_options import AudioOptions, Headerless
from tembr.core.decisions import Purpose
from tembr.core.errors import TembrError
from tembr.core.speaker_id import speaker_id as valid_id
from tembr.service.audit import Caller
from tembr.service.calls.call import CallRequest
from tembr.service.identification import Search

_TWILIO = Headerless("mulaw", 8000)
_ONLY_FOR: dict[str, tuple[Purpose, ...]] = {
    "speaker_id": ("verify", "enroll"),
    **dict.fromkeys(TermsFields.model_fields, ("verify", "identify")),
    **dict.fromkeys(SearchFields.model_fields, ("identify",)),
    **dict.fromkeys(ApplicationFields.model_fields, ("enroll",)),
}
router = APIRouter(
    route_class=AdmittedRoute,
    tags=["Live calls"],
    dependencies=[TAKES_KEY],
    responses=documented(401, 403, 404, 422, 503),
)


def _invalid(detail: str) -> TembrError:
    return TembrError("invalid_request", detail)


class SessionBody(ApplicationFields, SearchFields, TermsFields, AudioForm):
    purpose: Purpose = "verify"
    speaker_id: SpeakerId | None = None
    protocol: replies.CallProtocol = "raw"
    channel: Annotated[int, Field(ge=0, le=0)] | None = Field(None, description="A call has one.")

    def _call_audio(self) -> AudioOptions:
        if self.protocol == "raw":
            if not self.encoding:
                raise _invalid("A call has no header, so give `encoding` and `sample_rate`.")
            return self.audio
        if self.encoding not in (None, "mulaw") or self.sample_rate not in (None, _TWILIO.rate_hz):
            raise _invalid("Twilio always sends mulaw at 8000 Hz.")
        return AudioOptions(None, self.start or 0, self.end, _TWILIO)

    def request(self, caller: Caller) -> CallRequest:
        for name in sorted(self.model_fields_set & _ONLY_FOR.keys()):
            if getattr(self, name) is not None and self.purpose not in _ONLY_FOR[name]:
                raise _invalid(f"`{name}` is only for the purpose {' or '.join(_ONLY_FOR[name])}.")
        if "candidates" in self.model_fields_set and not self.candidates:
            raise _invalid("`candidates` is empty. Leave it out to search everyone.")
        search = Search(self.top_k, self.candidates or None)
        request = CallRequest(
            caller, self.purpose, self.protocol, self._call_audio(), self.terms, search, None
        )
        if self.purpose == "identify":
            return request
        if self.speaker_id is None:
            raise _invalid(f"The purpose {self.purpose} needs `speaker_id`.")
        if self.purpose == "verify":
            return replace(request, search=Search(among=[valid_id(self.speaker_id)]))
        return replace(request, application=self.application(valid_id(self.speaker_id)))


@router.post("/sessions", status_code=201, responses=documented(408, 409, 413, 429))
def open_session(
    body: SessionBody, service: TheService, key: TheKey, caller: TheCaller
) -> replies.Session:
    """Prepare a live call, and get the one-use path to stream it to."""
    request = body.request(caller)
    if request.application:
        key.require(Role.ADMIN if request.application.needs_admin else Role.ENROL)
    return service.sessions.open(request)


@router.get("/sessions/{session_id}")
def get_session(session_id: str, service: TheService, key: TheKey) -> replies.CallEvent:
    """Show a live call's latest event."""
    event = service.sessions.latest(session_id)
    key.require(Role.ENROL if event.purpose == "enroll" else Role.QUERY)
    return event
