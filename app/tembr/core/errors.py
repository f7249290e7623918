"""The one exception that Tembr raises on purpose."""

from typing import Literal

Code = Literal[
    "ambiguous_channel",
    "audio_too_long",
    "body_too_large",
    "different_voice",
    "empty_file",
    "forbidden",
    "foreign_request",
    "internal_error",
    "invalid_manifest",
    "invalid_model",
    "invalid_request",
    "invalid_samples",
    "invalid_settings",
    "invalid_speaker_id",
    "last_recording",
    "method_not_allowed",
    "needs_more_speech",
    "no_audio_stream",
    "no_speech",
    "no_such_channel",
    "not_found",
    "opted_out",
    "overloaded",
    "several_voices",
    "speaker_exists",
    "storage_unavailable",
    "too_many_attempts",
    "too_many_files",
    "too_many_recordings",
    "unauthorized",
    "unknown_recording",
    "unknown_session",
    "unknown_speaker",
    "unreadable_audio",
    "unsupported_rate",
    "upload_timeout",
    "watchlist",
]


class TembrError(Exception):
    """A refusal: a stable `code` for programs, and a `detail` that tells a person what to do."""

    def __init__(self, code: Code, detail: str, **fields: int | str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.fields = fields

    def __reduce__(self) -> tuple[object, ...]:
        """So that a process that cannot start can hand its refusal to its parent."""
        return TembrError, (self.code, self.detail), vars(self)

    def about_file(self, index: int, name: str) -> "TembrError":
        detail = f"File {index} ({name!r}): {self.detail}"
        return TembrError(self.code, detail, **self.fields, file_index=index, file_name=name)
