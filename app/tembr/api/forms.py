"""The fields of each upload."""

from typing import Annotated

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field

from tembr import replies
from tembr.api.workers import current_job
from tembr.audio.reader import Upload
from tembr.core.audio_options import AudioOptions, Encoding, Headerless
from tembr.core.decisions import Kind
from tembr.core.sound.speech import MAX_SPEECH_SECONDS, MIN_SPEECH_SECONDS
from tembr.service.enrolment import Application
from tembr.service.probes import Probe, Terms

_MOST_NAME_CHARACTERS = 255
_MOST_SECONDS = 10**9

SpeakerId = Annotated[
    str, Field(description="Your own text, of 1 to 128 characters.", examples=["customer-1042"])
]


def upload(file: UploadFile) -> Upload:
    name = (file.filename or "")[:_MOST_NAME_CHARACTERS]
    return Upload(name, file.file, current_job.get().checkpoint)


class AudioForm(BaseModel):
    # A misspelt `candidates` or `false_accept_rate` must not quietly loosen a decision.
    model_config = ConfigDict(extra="forbid")

    channel: int | None = Field(None, ge=0, description="The side of a call; 0 is the first.")
    start: float | None = Field(
        None, ge=0, le=_MOST_SECONDS, description="Hear each file from this second."
    )
    end: float | None = Field(
        None, gt=0, le=_MOST_SECONDS, description="Hear each file up to this second."
    )
    encoding: Encoding | None = Field(None, description="Only for audio with no header.")
    sample_rate: int | None = Field(None, description="In Hz, with `encoding`.")

    @property
    def audio(self) -> AudioOptions:
        headerless = Headerless.named(self.encoding, self.sample_rate)
        return AudioOptions(self.channel, self.start or 0, self.end, headerless)


class ApplicationFields(BaseModel):
    mode: replies.Mode = "create"
    kind: Kind | None = Field(None, description="A customer unless set. Others take an admin key.")
    force: bool | None = Field(None, description="Skip the voice checks. It takes an admin key.")
    consent_reference: str | None = Field(
        None, min_length=1, max_length=256, description="Your own record of the consent."
    )

    def application(self, speaker_id: str) -> Application:
        return Application(
            speaker_id, self.mode, self.kind, bool(self.force), self.consent_reference
        )


class EnrolForm(ApplicationFields, AudioForm):
    speaker_id: SpeakerId
    files: list[UploadFile] = Field(description="Recordings of this speaker alone.")


class GenderForm(AudioForm):
    file: UploadFile
    method: replies.GenderMethod = "fused"


class TermsFields(BaseModel):
    false_accept_rate: float | None = Field(
        None, gt=0, le=1, description="Stricter than the service's, never looser.", examples=[0.01]
    )
    min_speech_seconds: float | None = Field(
        None,
        ge=MIN_SPEECH_SECONDS,
        le=MAX_SPEECH_SECONDS,
        description="With less speech than this, the decision is `insufficient_speech`.",
    )

    @property
    def terms(self) -> Terms:
        return Terms(self.false_accept_rate, self.min_speech_seconds or MIN_SPEECH_SECONDS)


class ProbeForm(TermsFields, AudioForm):
    file: UploadFile

    @property
    def probe(self) -> Probe:
        return Probe(upload(self.file), self.audio, self.terms)


class VerifyForm(ProbeForm):
    speaker_id: SpeakerId


class SearchFields(BaseModel):
    top_k: int = Field(5, ge=1, le=100)
    candidates: list[SpeakerId] = Field([], description="Search only these. Leave out for all.")


class IdentifyForm(SearchFields, ProbeForm):
    method: replies.Method = "voiceprint"
    with_spectra: bool = Field(False, description="Add `spectra`, for plotting. Admin keys only.")
