"""Showing who is enrolled, and what happened to them."""

import json
import unicodedata
from dataclasses import dataclass

from tembr import replies
from tembr.core.decisions import Kind
from tembr.core.errors import TembrError
from tembr.core.speaker_id import speaker_id as valid_id
from tembr.core.speaker_id import unknown_speaker
from tembr.service import describe
from tembr.service.attempts import Attempts, cleared
from tembr.service.audit import Audit, AuditLine, Caller
from tembr.store.journal import EVENTS, FINGERPRINTS, LOGINS, Entry
from tembr.store.reader import SpeakerFilter
from tembr.store.store import Store


def _bad_cursor() -> TembrError:
    return TembrError("invalid_request", "`cursor` must be the `next_cursor` of an earlier page.")


def _event(entry: Entry) -> replies.Event:
    time = describe.moment(entry.moment_ns / 1e9)
    return replies.Event(**json.loads(entry.content), time=time, speaker_id=entry.speaker_id)


@dataclass(frozen=True)
class Listing:
    store: Store
    attempts: Attempts
    audit: Audit

    def speaker(self, caller: Caller, speaker_id: str) -> replies.SpeakerRecord:
        speaker_id = valid_id(speaker_id)
        with self.store.reading() as reader:
            if not (speaker := reader.speaker(speaker_id)):
                raise unknown_speaker(speaker_id)
            shown = describe.speaker(
                speaker, reader.recordings(speaker), reader.state, self.attempts
            )
            verified, logins = (
                [describe.moment(each.moment_ns / 1e9) for each in entries]
                for entries in (own.entries(reader, [speaker]) for own in (FINGERPRINTS, LOGINS))
            )
        self.audit.note(speaker_id, AuditLine.of("read", caller, reader.state, speaker_id))
        return replies.SpeakerRecord(**dict(shown), fingerprints_at=verified, logins_at=logins)

    def speakers(
        self, limit: int, cursor: str, *, prefix: str, kind: Kind | None, unmoved: bool
    ) -> replies.SpeakerPage:
        try:
            after = valid_id(bytes.fromhex(cursor).decode()) if cursor else ""
        except (ValueError, TembrError) as error:
            raise _bad_cursor() from error
        with self.store.reading() as reader:
            former = list(reader.state.models)[1:] if unmoved else None
            wanted = SpeakerFilter(unicodedata.normalize("NFC", prefix), kind, former)
            page, total = reader.page(after, limit + 1, wanted), reader.count(wanted)
        return replies.SpeakerPage(
            speakers=[describe.summary(each, reader.state, self.attempts) for each in page[:limit]],
            total=total,
            next_cursor=page[limit - 1].id.encode().hex() if len(page) > limit else None,
        )

    def events(
        self, caller: Caller, speaker_id: str | None, limit: int, cursor: str
    ) -> replies.EventPage:
        """Of one speaker, or of all."""
        if cursor and not (cursor.isascii() and cursor.isdigit() and int(cursor[:20]) < 2**63):
            raise _bad_cursor()
        speaker_id = None if speaker_id is None else valid_id(speaker_id)
        with self.store.reading() as reader:
            entries = EVENTS.entries(
                reader,
                None if speaker_id is None else reader.with_ids([speaker_id]),
                after_ns=self.audit.oldest_kept_ns,
                before_ns=int(cursor) if cursor else None,
                limit=limit + 1,
            )
        AuditLine.of("read_events", caller, reader.state, speaker_id).log()
        return replies.EventPage(
            events=[_event(entry) for entry in entries[:limit]],
            next_cursor=str(entries[limit - 1].moment_ns) if len(entries) > limit else None,
        )

    def clear_lockout(self, caller: Caller, speaker_id: str) -> None:
        speaker_id = valid_id(speaker_id)
        with self.store.noting() as writer:
            if not (speaker := writer.held(speaker_id)):
                raise unknown_speaker(speaker_id)
            writer.set_standing(speaker, cleared(speaker.standing))
            line = AuditLine.of("clear_lockout", caller, writer.state, speaker_id)
            self.audit.keep(writer, speaker, line)
        line.log()
