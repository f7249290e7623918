"""The bodies of the HTTP replies, shared by the service and its client."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from tembr.core.decisions import Decision, Reason

Status = Literal["enrolled", "needs_more_speech"]
Mode = Literal["create", "add", "replace"]
Method = Literal["voiceprint", "spectrum", "spectrum_published"]
GenderMethod = Literal["fused", "codes"]


class Quality(BaseModel):
    snr_db: float = Field(description="Under 15 is noisy.", examples=[34.2])
    clipped_share: float = Field(description="Over 0.01 is distorted.", examples=[0.0])
    bandwidth_hz: int = Field(description="About 3,700 by telephone.", examples=[7700])


class Recording(BaseModel):
    speech_seconds: float = Field(examples=[6.4])
    quality: Quality
    truncated: bool = Field(description="The file was cut short, and was used as far as it goes.")
    created_at: datetime
    file_index: int | None = Field(None, description="Set if the recording is in this request.")
    file_name: str | None = Field(None, examples=["first.wav"])
    channel: int | None = Field(None, description="The one that was heard, if in this request.")


class SpeakerSummary(BaseModel):
    speaker_id: str = Field(examples=["customer-1042"])
    status: Status
    speech_seconds: float = Field(description="Of all the speaker's recordings.", examples=[12.8])
    needed_seconds: float = Field(description="Speech still missing for a match.", examples=[0.0])
    recording_count: int = Field(examples=[2])
    created_at: datetime
    updated_at: datetime


class Speaker(SpeakerSummary):
    recordings: list[Recording] = Field(description="All that are stored, each once.")


class SpeakerPage(BaseModel):
    speakers: list[SpeakerSummary]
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
    speech_seconds: float = Field(examples=[4.6])
    quality: Quality
    truncated: bool = Field(description="The file was cut short, and was used as far as it goes.")
    channel: int = Field(description="The one that was heard; 0 is the first.")
    model: str = Field(description="The fingerprint of the model that answered.")


class Judged(Heard):
    decision: Decision
    reason: Reason | None = Field(description="Why there is no match. Null on `match`.")
    threshold: float = Field(description="What the best candidate had to reach.", examples=[3.12])
    threshold_extrapolated: bool = Field(description="It lies past the calibration's data.")
    false_accept_rate: float = Field(examples=[0.01])


class Verification(Judged):
    speaker_id: str = Field(description="The id that was claimed.", examples=["customer-1042"])
    score: float | None = Field(description="Null with too little speech.", examples=[9.31])


class Identification(Judged):
    speaker_id: str | None = Field(description="Null unless `match`.", examples=["customer-1042"])
    candidates: list[Candidate] = Field(description="Best first. Only admin keys see non-matches.")
    method: Method
    spectra: Spectra | None = None


class GenderAnswer(Heard):
    gender: Literal["male", "female", "unknown"]
    confidence: float = Field(description="The chance that `gender` is right.", examples=[0.998])
    method: GenderMethod


class Model(BaseModel):
    name: str = Field(examples=["voiceprint"])
    kind: str = Field(examples=["voiceprint"])
    file: str = Field(examples=["voiceprint.npz"])
    fingerprint: str = Field(description="The file's SHA-256.")
    size_bytes: int
    shapes: dict[str, list[int]] = Field(description="Of each array in the file.")
    provenance: dict[str, Any]
    measured: dict[str, Any] = Field(description="Error rates, with the data that gave them.")


class ModelList(BaseModel):
    models: list[Model]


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
