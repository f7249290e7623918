"""A real service on a scratch database, so that the guards are measured as they run."""

import secrets
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from tembr import replies
from tembr.audio.reader import Recording
from tembr.core.audio_options import AudioOptions, Headerless
from tembr.core.decisions import Kind
from tembr.core.errors import TembrError
from tembr.core.model_file import ModelFile
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.speech import speech_of
from tembr.core.types import RATE_HZ, Samples
from tembr.service.audit import Caller
from tembr.service.calls.call import CallRequest
from tembr.service.enrolment import Application
from tembr.service.identification import Search
from tembr.service.probes import Terms
from tembr.service.service import Service
from tembr.settings import Settings

_ADMIN = Caller("evaluation", "evaluation", is_admin=True)


class Deployment:
    """A service's use cases, for samples that are in memory."""

    def __init__(self, service: Service, detector: SpeechDetector) -> None:
        self.service, self._detector, self._ids = service, detector, set[str]()

    def _hearing(self, samples: Samples) -> Callable[[], Recording]:
        return lambda: Recording(speech_of(samples, self._detector), truncated=False)

    def enrol(
        self,
        speaker_id: str,
        clips: Sequence[Samples],
        mode: replies.Mode = "create",
        kind: Kind | None = None,
    ) -> bool:
        """Whether the speaker is ready afterwards."""
        try:
            stored, _ = self.service.enrolment.enrolled(
                _ADMIN,
                Application(speaker_id, mode, kind),
                lambda: (("clip", self._hearing(each)()) for each in clips),
            )
        except TembrError as refusal:
            if refusal.code in ("invalid_model", "storage_unavailable"):
                raise
            return False
        self._ids.add(speaker_id)
        return stored.status == "enrolled"

    def verify(self, speaker_id: str, samples: Samples) -> replies.Verification:
        return self.service.verification.verify_heard(
            _ADMIN, speaker_id, Terms(), secrets.token_hex(), self._hearing(samples)
        )

    def passes(self, speaker_id: str, samples: Samples) -> bool:
        return self.verify(speaker_id, samples).decision == "match"

    def call(self, speaker_id: str, samples: Samples) -> list[replies.CallEvent]:
        audio = AudioOptions(headerless=Headerless("s16le", RATE_HZ))
        request = CallRequest(
            _ADMIN, "verify", "raw", audio, Terms(), Search(among=[speaker_id]), None
        )
        call = self.service.sessions.start(
            self.service.sessions.open(request).stream_path.split("/")[-1]
        )
        content, events = (samples.clip(-1, 1) * 32767).astype("<i2").tobytes(), []
        while len(content) >= (wanted := call.audio.wanted_bytes):
            events.append(call.hear(content[:wanted]))
            content = content[wanted:]
        return [*events, call.finish(content, "stop")]

    def erase(self, *speaker_ids: str) -> None:
        for speaker_id in self._ids.intersection(speaker_ids):
            self.service.erasing.erase(_ADMIN, speaker_id)
        self._ids.difference_update(speaker_ids)

    def clear(self) -> None:
        self.erase(*self._ids)


@contextmanager
def scratch_deployment(
    model: ModelFile, detector: SpeechDetector, false_accept_rate: float
) -> Iterator[Deployment]:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.npz"))
        # Not from the environment, which may name a real database.
        settings = Settings.model_construct(
            data_dir=Path(folder, "data"),
            model=Path(folder, "model.npz"),
            false_accept_rate=false_accept_rate,
            max_failed_attempts=0,
            history_days=0,
        )
        with closing(Service(settings)) as service:
            yield Deployment(service, detector)
