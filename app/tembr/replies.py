"""The bodies of the HTTP replies, shared by the service and its client."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from tembr.core.decisions import Decision, Kind, Purpose, Reason

Status = Literal["enrolled", "needs_more_speech"]
Mode = Literal["create", "add", "replace"]
Method = Literal["voiceprint", "spectrum", "spectrum_published"]
GenderMethod = Literal["fused", "codes"]
Ending = Literal["stop", "dropped", "idle", "too_long", "error"]
CallProtocol = Literal["raw", "twilio"]


class Quality(BaseModel):
    snr_db: float = Field(description="Under 15 is noisy.", examples=[34.2])
    clipped_share: float = Field(description="Over 0.01 is distorted.", examples=[0.0])
    bandwidth_hz: int = Field(description="About 3,700 by telephone.", examples=[7700])


class Voice(BaseModel):
    segments: list[tuple[float, float]] = Field(
        description="When it speaks: pairs of seconds.", examples=[[(0.2, 2.9), (3.4, 5.3)]]
    )
    speech_seconds: float = Field(examples=[4.6])
    is_staff: bool = Field(description="Enrolled as staff, and so set aside.")


class Recording(BaseModel):
    recording_id: str = Field(examples=["3f9c1a7be2d04c58a1b6e7d2c9f08a34"])
    speech_seconds: float = Field(examples=[6.4])
    quality: Quality
    truncated: bool = Field(description="The file was cut short, and was used as far as it goes.")
    created_at: datetime
    from_login: bool = Field(description="A verified call that moved the speaker to a new model.")
    file_index: int | None = Field(None, description="Set if the recording is in this request.")
    file_name: str | None = Field(None, examples=["first.wav"])
    channel: int | None = Field(None, description="The one that was heard, if in this request.")
    voices: list[Voice] | None = Field(None, description="If in this request.")


class SpeakerSummary(BaseModel):
    speaker_id: str = Field(examples=["customer-1042"])
    kind: Kind
    status: Status
    speech_seconds: float = Field(description="In the speaker's voiceprint.", examples=[12.8])
    needed_seconds: float = Field(description="Speech still missing for a match.", examples=[0.0])
    recording_count: int = Field(examples=[2])
    created_at: datetime
    updated_at: datetime
    last_matched_at: datetime | None
    failed_attempts: int = Field(description="Since the last match or lockout.")
    locked_until: datetime | None = Field(description="Set during a lockout.")
    consent_reference: str | None = Field(examples=["consent-2291"])
    model: str = Field(description="The fingerprint of the model that judges them.")


class Speaker(SpeakerSummary):
    recordings: list[Recording] = Field(description="All that are stored, each once.")


class SpeakerRecord(Speaker):
    fingerprints_at: list[datetime] = Field(
        description="Of the verified calls that are remembered."
    )
    logins_at: list[datetime] = Field(description="Of the calls kept for a move to a new model.")


class Enrolment(Speaker):
    duplicate: bool = Field(description="The voice matches another customer.")
    duplicate_of: list[str] | None = Field(description="Which. Only admin keys see this.")


class OptOut(BaseModel):
    speaker_id: str = Field(examples=["customer-1042"])
    erased: bool = Field(description="The id was enrolled until now.")


class Event(BaseModel):
    """An audit line. Each action has a few more fields."""

    model_config = ConfigDict(extra="allow")

    time: datetime
    action: str = Field(examples=["verify"])
    request_id: str
    key: str = Field(examples=["query-1"])
    speaker: str = Field(description="The hash that stands for the id in the log.")
    speaker_id: str = Field(examples=["customer-1042"])
    decision: str | None = Field(None, description="As in the reply, or `refused`.")
    reason: str | None = Field(None, description="As in the reply, or the error's code.")
    score: float | None
    threshold: float | None
    speech_seconds: float | None = None
    quality: Quality | None = None
    model: str | None


class EventPage(BaseModel):
    events: list[Event] = Field(description="The newest first.")
    next_cursor: str | None = Field(description="Send it as `cursor` for the next page.")


class Export(BaseModel):
    """The answer to an access request."""

    speaker: SpeakerRecord
    events: list[Event]


class SpeakerPage(BaseModel):
    speakers: list[SpeakerSummary]
    total: int = Field(description="Of all pages.")
    next_cursor: str | None = Field(description="Send it as `cursor` for the next page.")


class Candidate(BaseModel):
    speaker_id: str = Field(examples=["customer-1042"])
    score: float = Field(description="A natural log-likelihood ratio.", examples=[9.31])
    status: Status
    votes: int | None = Field(None, description="Pairs won, with a spectrum method.")


class Spectra(BaseModel):
    """Levels in decibels at the frequencies that the linear classifiers use."""

    frequencies_hz: list[float]
    probe: list[float]
    candidates: list[list[float]] = Field(description="The mean of each of the best three.")


class Heard(BaseModel):
    speech_seconds: float = Field(description="Of the main voice.", examples=[4.6])
    quality: Quality
    truncated: bool = Field(description="The file was cut short, and was used as far as it goes.")
    channel: int = Field(description="The one that was heard; 0 is the first.")
    voices: list[Voice] = Field(description="The main voice first, and staff last.")
    model: str = Field(description="The fingerprint of the model that answered.")


class Judged(Heard):
    decision: Decision
    reason: Reason | None = Field(description="Why there is no match. Null on `match`.")
    threshold: float = Field(description="What the best candidate had to reach.", examples=[3.12])
    threshold_extrapolated: bool = Field(description="It lies past the calibration's data.")
    false_accept_rate: float = Field(examples=[0.01])
    watchlist_hit: bool = Field(description="A voice matches a fraudster.")
    watchlist_speaker_id: str | None = Field(description="Which. Only admin keys see this.")


class Verification(Judged):
    speaker_id: str = Field(description="The id that was claimed.", examples=["customer-1042"])
    score: float | None = Field(description="Null with too little speech.", examples=[9.31])


class Identification(Judged):
    speaker_id: str | None = Field(description="Null unless `match`.", examples=["customer-1042"])
    candidates: list[Candidate] = Field(description="Best first. Only admin keys see non-matches.")
    method: Method
    spectra: Spectra | None = None


class Session(BaseModel):
    session_id: str = Field(examples=["7d1c9e0a4b6f4e2f8a3b5c7d9e1f2a4b"])
    stream_path: str = Field(description="Open a WebSocket here, once. It needs no key.")
    expires_at: datetime = Field(description="When the ticket in that path expires.")


class CallError(BaseModel):
    code: str = Field(examples=["unknown_speaker"])
    detail: str


class CallEvent(BaseModel):
    """A live call so far. It also has the other fields of the reply to an upload."""

    model_config = ConfigDict(extra="allow")

    session_id: str
    purpose: Purpose
    audio_seconds: float = Field(0, examples=[4.0])
    final: bool = False
    ended: Ending | None = Field(None, description="How, once `final`.")
    error: CallError | None = Field(None, description="Set if it ended in one.")
    decision: Decision | None = Field(None, description="Null for an enrolment, or on an error.")
    reason: Reason | None = None
    speaker_id: str | None = None
    score: float | None = None
    threshold: float | None = None
    speech_seconds: float = 0
    voices: list[Voice] = []


class GenderAnswer(Heard):
    gender: Literal["male", "female", "unknown"]
    confidence: float = Field(description="The chance that `gender` is right.", examples=[0.998])
    method: GenderMethod


class Model(BaseModel):
    name: str = Field(examples=["voiceprint"])
    title: str = Field(examples=["CAM++"])
    kind: str = Field(examples=["voiceprint"])
    file: str = Field(examples=["voiceprint.npz"])
    fingerprint: str = Field(description="The file's SHA-256.")
    size_bytes: int
    shapes: dict[str, list[int]] = Field(description="Of each array in the file.")
    provenance: dict[str, Any]
    measured: dict[str, Any] = Field(description="Error rates, with the data that gave them.")
    speakers: int | None = Field(None, description="How many a voiceprint model judges.")
    is_former: bool = Field(False, description="Its speakers are moving to the first model.")


class ModelList(BaseModel):
    models: list[Model]


class KeyRole(BaseModel):
    role: Literal["query", "enrol", "admin"] = Field(description="From the least to the most.")


class Health(BaseModel):
    status: Literal["ok"]
    version: str = Field(examples=["0.1.0"])


class Problem(BaseModel):
    """An error, as in RFC 9457."""

    type: str = "about:blank"
    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    code: str = Field(description="Stable, for programs.", examples=["unknown_speaker"])
    detail: str = Field(description="What went wrong, and what to do.")
    request_id: str
    file_index: int | None = None
    file_name: str | None = None
    retry_after_seconds: int | None = None
