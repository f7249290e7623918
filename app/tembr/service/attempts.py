"""Counts the failed attempts on a speaker, and gives a retried request its first answer."""

import math
import time
from dataclasses import dataclass, replace

from tembr.core.decisions import Decision
from tembr.core.errors import TembrError
from tembr.store.journal import ANSWERS
from tembr.store.notes import NoteWriter
from tembr.store.reader import StoreReader
from tembr.store.records import Standing, StoredSpeaker

RETRY_NS = 60 * 10**9
# A minute, 5 and 25 minutes, 2 and 10 hours, 2 days, and then a week each time.
_LOCKOUT_SECONDS = (60, 300, 1500, 7200, 36_000, 172_800, 604_800)


def matched(standing: Standing) -> Standing:
    now = time.time()
    return replace(standing, idle_since=now, matched_at=now)


def cleared(standing: Standing) -> Standing:
    return replace(standing, failures=0, lockouts=0, locked_until=0)


@dataclass(frozen=True)
class Attempts:
    most_failures: int  # zero for no limit

    def locked_until(self, standing: Standing) -> float | None:
        is_locked = self.most_failures and standing.locked_until > time.time()
        return standing.locked_until if is_locked else None

    def require_open(self, standing: Standing) -> None:
        if until := self.locked_until(standing):
            seconds = max(math.ceil(until - time.time()), 1)
            raise TembrError(
                "too_many_attempts",
                f"Too many attempts on this speaker have failed. Use another factor, or try again "
                f"in {seconds} s. An admin can clear the lockout.",
                retry_after_seconds=seconds,
            )

    def after(self, standing: Standing, decision: Decision) -> Standing:
        if decision == "match":
            return cleared(matched(standing))
        if decision != "no_match" or not self.most_failures:
            return standing
        if standing.failures + 1 < self.most_failures:
            return replace(standing, failures=standing.failures + 1)
        seconds = _LOCKOUT_SECONDS[min(standing.lockouts, len(_LOCKOUT_SECONDS) - 1)]
        return replace(
            standing, failures=0, lockouts=standing.lockouts + 1, locked_until=time.time() + seconds
        )

    def first_answer(
        self, reader: StoreReader, speaker: StoredSpeaker, request_digest: str
    ) -> bytes | None:
        """Of a request that is sent again. Any other is refused if the speaker is locked."""
        key = reader.state.speaker_hash(request_digest)
        answer = ANSWERS.find(reader, speaker, key, time.time_ns() - RETRY_NS)
        if answer is None:
            self.require_open(speaker.standing)
        return answer

    def keep_answer(
        self, writer: NoteWriter, speaker: StoredSpeaker, request_digest: str, answer: bytes
    ) -> None:
        ANSWERS.add(writer, speaker, answer, request_key=writer.state.speaker_hash(request_digest))
