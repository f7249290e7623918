"""A small typed client for a running Tembr service."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypedDict, TypeVar, Unpack
from urllib.parse import quote

import httpx

from tembr import replies
from tembr.core.audio_options import Encoding
from tembr.core.decisions import Kind, Purpose
from tembr.core.speaker_id import speaker_id as valid_id

DEFAULT_URL = "http://127.0.0.1:8000"

Audio = str | PathLike[str] | bytes  # a file's path, or its content
_Page = TypeVar("_Page", replies.SpeakerPage, replies.EventPage)


class AudioFields(TypedDict, total=False):
    """What every call with audio also takes."""

    channel: int | None
    start: float | None  # seconds
    end: float | None
    encoding: Encoding | None  # of audio with no header
    sample_rate: int | None


class EnrolmentFields(AudioFields, total=False):
    kind: Kind | None
    force: bool
    consent_reference: str | None


class ServiceError(Exception):
    """The service refused or failed. `problem.code` says why."""

    def __init__(self, problem: replies.Problem) -> None:
        super().__init__(problem.detail)
        self.problem = problem

    @property
    def cause(self) -> str:
        """The detail without its opening words about the file, for a caller who names it."""
        problem = self.problem
        return problem.detail.removeprefix(f"File {problem.file_index} ({problem.file_name!r}): ")


class Client:
    """Raises `ServiceError` for an error reply, and `httpx.TransportError` if none arrives."""

    def __init__(
        self, url: str = DEFAULT_URL, key: str | None = None, *, timeout_seconds: float = 300
    ) -> None:
        headers = {b"Authorization": f"Bearer {key.strip()}".encode()} if key else {}
        timeout = httpx.Timeout(timeout_seconds, connect=10)
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def enroll(
        self,
        speaker_id: str,
        files: Sequence[Audio],
        *,
        mode: replies.Mode = "create",
        **fields: Unpack[EnrolmentFields],
    ) -> replies.Enrolment:
        body = self._upload("/enroll", "files", files, speaker_id=speaker_id, mode=mode, **fields)
        return replies.Enrolment.model_validate_json(body)

    def identify(
        self,
        file: Audio,
        *,
        top_k: int = 5,
        candidates: Sequence[str] | None = None,
        false_accept_rate: float | None = None,
        min_speech_seconds: float | None = None,
        method: replies.Method = "voiceprint",
        request_id: str | None = None,
        **audio: Unpack[AudioFields],
    ) -> replies.Identification:
        # An empty list would send no field at all, which means everyone.
        if candidates is not None and (isinstance(candidates, str) or not candidates):
            raise ValueError("`candidates` must be a list of one or more ids, or None for all.")
        body = self._upload(
            "/identify",
            "file",
            [file],
            top_k=top_k,
            candidates=candidates and list(candidates),
            false_accept_rate=false_accept_rate,
            min_speech_seconds=min_speech_seconds,
            method=method,
            request_id=request_id,
            **audio,
        )
        return replies.Identification.model_validate_json(body)

    def verify(
        self,
        speaker_id: str,
        file: Audio,
        *,
        false_accept_rate: float | None = None,
        min_speech_seconds: float | None = None,
        request_id: str | None = None,
        **audio: Unpack[AudioFields],
    ) -> replies.Verification:
        """To retry, give the same `request_id`: otherwise the same file is a replay."""
        body = self._upload(
            "/verify",
            "file",
            [file],
            speaker_id=speaker_id,
            false_accept_rate=false_accept_rate,
            min_speech_seconds=min_speech_seconds,
            request_id=request_id,
            **audio,
        )
        return replies.Verification.model_validate_json(body)

    def open_session(
        self, purpose: Purpose = "verify", speaker_id: str | None = None, **fields: object
    ) -> replies.Session:
        """For a call that someone else streams. `fields` are those of `POST /sessions`."""
        body = {"purpose": purpose, "speaker_id": speaker_id, **fields}
        given = {name: value for name, value in body.items() if value is not None}
        return replies.Session.model_validate_json(self._send("POST", "/sessions", json=given))

    def session(self, session_id: str) -> replies.CallEvent:
        body = self._send("GET", _path_of("sessions", session_id))
        return replies.CallEvent.model_validate_json(body)

    def stream(
        self,
        pieces: Iterable[bytes],
        speaker_id: str | None = None,
        *,
        purpose: Purpose = "verify",
        encoding: Encoding = "s16le",
        sample_rate: int | None = None,
        **fields: object,
    ) -> Iterator[replies.CallEvent]:
        """Sends headerless audio as a live call, and yields its events up to the final one."""
        from tembr.client_stream import streamed

        session = self.open_session(
            purpose, speaker_id, encoding=encoding, sample_rate=sample_rate, **fields
        )
        base = self._http.base_url
        url = f"{base.copy_with(scheme=base.scheme.replace('http', 'ws'))}".rstrip("/")
        yield from streamed(url + session.stream_path, pieces)

    def gender(
        self, file: Audio, *, method: replies.GenderMethod = "fused", **audio: Unpack[AudioFields]
    ) -> replies.GenderAnswer:
        body = self._upload("/gender", "file", [file], method=method, **audio)
        return replies.GenderAnswer.model_validate_json(body)

    def speakers(
        self, *, prefix: str = "", kind: Kind | None = None, unmoved: bool = False
    ) -> Iterator[replies.SpeakerSummary]:
        """`unmoved` keeps those who are still on a former model."""
        wanted = {"prefix": prefix, "kind": kind or "", "unmoved": unmoved}
        for page in self._pages("/speakers", replies.SpeakerPage, wanted):
            yield from page.speakers

    def speaker(self, speaker_id: str) -> replies.SpeakerRecord:
        body = self._send("GET", _path_of("speakers", speaker_id))
        return replies.SpeakerRecord.model_validate_json(body)

    def events(self, speaker_id: str | None = None) -> Iterator[replies.Event]:
        """The newest first, of one speaker or of all."""
        wanted = {} if speaker_id is None else {"speaker_id": speaker_id}
        for page in self._pages("/events", replies.EventPage, wanted):
            yield from page.events

    def export(self, speaker_id: str) -> replies.Export:
        """All that is held about a speaker, except the vectors."""
        return replies.Export(
            speaker=self.speaker(speaker_id), events=list(self.events(speaker_id))
        )

    def delete(self, speaker_id: str) -> None:
        self._send("DELETE", _path_of("speakers", speaker_id))

    def delete_recording(self, recording_id: str) -> None:
        self._send("DELETE", _path_of("recordings", recording_id))

    def clear_lockout(self, speaker_id: str) -> None:
        self._send("DELETE", _path_of("lockouts", speaker_id))

    def opt_out(self, speaker_id: str) -> replies.OptOut:
        body = self._send("POST", "/opt-outs", json={"speaker_id": speaker_id})
        return replies.OptOut.model_validate_json(body)

    def lift_opt_out(self, speaker_id: str) -> None:
        self._send("DELETE", _path_of("opt-outs", speaker_id))

    def models(self) -> list[replies.Model]:
        return replies.ModelList.model_validate_json(self._send("GET", "/models")).models

    def _pages(self, path: str, kind: type[_Page], wanted: Mapping[str, object]) -> Iterator[_Page]:
        cursor: str | None = ""
        while cursor is not None:
            body = self._send("GET", path, params={**wanted, "limit": 1000, "cursor": cursor})
            yield (page := kind.model_validate_json(body))
            cursor = page.next_cursor

    def _upload(
        self,
        path: str,
        field: str,
        files: Sequence[Audio],
        request_id: str | None = None,
        **fields: object,
    ) -> bytes:
        with ExitStack() as stack:
            parts = [
                (field, ("audio", file))
                if isinstance(file, bytes)
                else (field, (_name_of(Path(file)), stack.enter_context(open(file, "rb"))))
                for file in files
            ]
            data = {name: value for name, value in fields.items() if value is not None}
            headers = {"X-Request-ID": request_id} if request_id else {}
            return self._send("POST", path, data=data, files=parts, headers=headers)

    def _send(self, method: str, path: str, **request: Any) -> bytes:
        response = self._http.request(method, path, **request)
        if response.is_success:
            return response.content
        if response.headers.get("content-type") == "application/problem+json":
            raise ServiceError(replies.Problem.model_validate_json(response.content))
        status, title = response.status_code, response.reason_phrase
        detail = f"{self._http.base_url.host} answered {status} {title}, and not as Tembr does."
        raise ServiceError(
            replies.Problem(
                title=title, status=status, code="unexpected_reply", detail=detail, request_id=""
            )
        )


def _name_of(path: Path) -> str:
    return path.name.encode(errors="replace").decode()


def _path_of(collection: str, name: str) -> str:
    return f"/{collection}/{quote(valid_id(name), safe='')}"
