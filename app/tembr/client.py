"""A small typed client for a running Tembr service."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack
from urllib.parse import quote

import httpx

from tembr import replies
from tembr.core.audio_options import Encoding
from tembr.core.speaker_id import speaker_id as valid_id

DEFAULT_URL = "http://127.0.0.1:8000"

Audio = str | PathLike[str] | bytes  # a file's path, or its content


class AudioFields(TypedDict, total=False):
    """What every call with audio also takes."""

    channel: int | None
    start: float | None  # seconds
    end: float | None
    encoding: Encoding | None  # of audio with no header
    sample_rate: int | None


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
        **audio: Unpack[AudioFields],
    ) -> replies.Speaker:
        body = self._upload("/enroll", "files", files, speaker_id=speaker_id, mode=mode, **audio)
        return replies.Speaker.model_validate_json(body)

    def identify(
        self,
        file: Audio,
        *,
        top_k: int = 5,
        candidates: Sequence[str] | None = None,
        false_accept_rate: float | None = None,
        method: replies.Method = "voiceprint",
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
            method=method,
            **audio,
        )
        return replies.Identification.model_validate_json(body)

    def verify(
        self,
        speaker_id: str,
        file: Audio,
        *,
        false_accept_rate: float | None = None,
        **audio: Unpack[AudioFields],
    ) -> replies.Verification:
        body = self._upload(
            "/verify",
            "file",
            [file],
            speaker_id=speaker_id,
            false_accept_rate=false_accept_rate,
            **audio,
        )
        return replies.Verification.model_validate_json(body)

    def gender(
        self, file: Audio, *, method: replies.GenderMethod = "fused", **audio: Unpack[AudioFields]
    ) -> replies.GenderAnswer:
        body = self._upload("/gender", "file", [file], method=method, **audio)
        return replies.GenderAnswer.model_validate_json(body)

    def speakers(self) -> Iterator[replies.SpeakerSummary]:
        cursor: str | None = ""
        while cursor is not None:
            body = self._send("GET", "/speakers", params={"limit": 1000, "cursor": cursor})
            page = replies.SpeakerPage.model_validate_json(body)
            yield from page.speakers
            cursor = page.next_cursor

    def speaker(self, speaker_id: str) -> replies.Speaker:
        return replies.Speaker.model_validate_json(self._send("GET", _path_of(speaker_id)))

    def delete(self, speaker_id: str) -> None:
        self._send("DELETE", _path_of(speaker_id))

    def models(self) -> list[replies.Model]:
        return replies.ModelList.model_validate_json(self._send("GET", "/models")).models

    def _upload(self, path: str, field: str, files: Sequence[Audio], **fields: object) -> bytes:
        with ExitStack() as stack:
            parts = [
                (field, ("audio", file))
                if isinstance(file, bytes)
                else (field, (_name_of(Path(file)), stack.enter_context(open(file, "rb"))))
                for file in files
            ]
            data = {name: value for name, value in fields.items() if value is not None}
            return self._send("POST", path, data=data, files=parts)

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


def _path_of(speaker_id: str) -> str:
    return f"/speakers/{quote(valid_id(speaker_id), safe='')}"
