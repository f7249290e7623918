"""One line for each change, decision, refusal and read of a speaker. It names no speaker."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tembr.core.errors import Code, TembrError
from tembr.core.types import Seconds
from tembr.service.roster import RosterMirror
from tembr.store.journal import EVENTS
from tembr.store.notes import NoteWriter
from tembr.store.reader import DatabaseState
from tembr.store.records import StoredSpeaker
from tembr.store.store import Store

# Where the history is not what a request is for, it does not hold the answer up for longer.
BRIEF_WAIT_SECONDS = 0.25
# Other refusals are of bad input, which must change nothing.
_GUARDS: set[Code] = {"different_voice", "several_voices", "too_many_attempts", "watchlist"}
_FAILURES: set[Code] = {"invalid_model", "storage_unavailable"}
_log = logging.getLogger("tembr.audit")


@dataclass(frozen=True)
class Caller:
    request_id: str
    key_name: str
    is_admin: bool


@dataclass(frozen=True)
class AuditLine:
    fields: dict[str, object]

    @classmethod
    def of(
        cls,
        action: str,
        caller: Caller,
        state: DatabaseState,
        speaker_id: str | None,
        **outcome: object,
    ) -> "AuditLine":
        fields: dict[str, object] = {
            "action": action,
            "request_id": caller.request_id,
            "key": caller.key_name,
            "speaker": None if speaker_id is None else state.speaker_hash(speaker_id),
            "score": None,
            "threshold": None,
            "model": state.model_fingerprint,
        }
        return cls(fields | outcome)

    def log(self) -> None:
        """After the commit, so that no line tells of what did not happen."""
        _log.info("audit", extra={"fields": self.fields})


@dataclass(frozen=True)
class Audit:
    """Keeps the lines about a speaker as their history."""

    store: Store
    rosters: RosterMirror
    history_seconds: Seconds

    @property
    def oldest_kept_ns(self) -> int:
        return max(time.time_ns() - round(self.history_seconds * 1e9), 0)

    def keep(self, writer: NoteWriter, speaker: StoredSpeaker, line: AuditLine) -> None:
        """The writer holds the speaker's row."""
        if self.history_seconds:
            EVENTS.add(writer, speaker, json.dumps(line.fields).encode())

    def note(self, speaker_id: str, line: AuditLine) -> None:
        """Logs a line that comes with no other change, and keeps it if the database is free."""
        line.log()
        with suppress(TembrError), self.store.noting(BRIEF_WAIT_SECONDS) as writer:
            if (speaker := writer.held(speaker_id)) and not _repeats(writer, speaker, line):
                self.keep(writer, speaker, line)

    def refusal(
        self, action: str, caller: Caller, speaker_id: str | None, error: TembrError
    ) -> None:
        state, code = self.rosters.last_seen.state, error.code
        line = AuditLine.of(action, caller, state, speaker_id, decision="refused", reason=code)
        if speaker_id is not None and code in _GUARDS:
            self.note(speaker_id, line)
        elif code not in _FAILURES:
            line.log()

    @contextmanager
    def refusals(self, action: str, caller: Caller, speaker_id: str | None) -> Iterator[None]:
        try:
            yield
        except TembrError as error:
            self.refusal(action, caller, speaker_id, error)
            raise


def _repeats(writer: NoteWriter, speaker: StoredSpeaker, line: AuditLine) -> bool:
    """Hammering on a locked account must not fill the database."""
    reason = line.fields.get("reason")
    latest = EVENTS.entries(writer, [speaker], limit=1) if reason == "too_many_attempts" else []
    return any(json.loads(each.content).get("reason") == reason for each in latest)
