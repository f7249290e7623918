"""A live call that enrols. Its speech is stored as an upload's would be, at `stop` or never."""

from contextlib import suppress

from tembr import replies
from tembr.audio.live import LiveAudio
from tembr.audio.reader import Recording
from tembr.core.errors import TembrError
from tembr.core.sound.passages import Passage
from tembr.core.sound.speech import SpeechCollector
from tembr.core.voiceprint.voiceprint import MIN_ENROLMENT_SECONDS
from tembr.service import describe
from tembr.service.calls.call import Call, CallRequest
from tembr.service.claims import Claims
from tembr.service.enrolment import Enrolment
from tembr.store.sessions import StoredSession


class EnrollingCall(Call):
    def __init__(
        self,
        session: StoredSession,
        request: CallRequest,
        audio: LiveAudio,
        claims: Claims,
        enrolment: Enrolment,
    ) -> None:
        super().__init__(session, request, audio, claims)
        self._enrolment, self._collector = enrolment, SpeechCollector()

    def _before_speech(self, passage: Passage) -> None:
        self._collector.add(passage)

    def _event(self, *, has_news: bool, ending: replies.Ending | None) -> replies.CallEvent:
        request, store = self.request, self._claims.store
        assert request.application
        fields = describe.heard(self._heard, self._roster.model.file) | {
            "speaker_id": request.speaker_id,
            "needed_seconds": round(max(MIN_ENROLMENT_SECONDS - self._heard.seconds, 0), 2),
            "stored": False,
        }
        # Also just before storing, since an erasure must not be undone by a call that it ended.
        event = self._event_of(fields, None if ending == "stop" else ending)
        with store.noting() as writer:
            self._save(writer, event, request.speaker_id)
        if ending != "stop":
            return event
        recording = Recording(self._collector.speech(Passage.empty()), truncated=False)
        stored, _ = self._enrolment.enrolled(
            request.caller, request.application, lambda: [("call", recording)]
        )
        event = self._event_of(fields | stored.model_dump(mode="json") | {"stored": True}, ending)
        # The enrolment stands, and must be reported so even if this fails.
        with suppress(TembrError), store.noting() as writer:
            self._save(writer, event, request.speaker_id)
        return event
