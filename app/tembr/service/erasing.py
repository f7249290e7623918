"""Erasing speakers and recordings: on request, on an opt-out, and when they expire."""

import time
from dataclasses import dataclass, replace

from tembr import replies
from tembr.core.errors import TembrError
from tembr.core.speaker_id import speaker_id as valid_id
from tembr.core.speaker_id import unknown_speaker
from tembr.core.types import Seconds
from tembr.service.audit import Audit, AuditLine, Caller
from tembr.store import opt_outs
from tembr.store.reader import SpeakerFilter
from tembr.store.records import StoredSpeaker, joined_voiceprints
from tembr.store.store import Store
from tembr.store.writer import StoreWriter

_EXPIRED_AT_ONCE = 50


def expired(idle_before: float) -> SpeakerFilter:
    """Staff and fraudsters never match, and so never expire."""
    return SpeakerFilter(kind="customer", idle_before=idle_before)


def _erased(writer: StoreWriter, speaker_id: str) -> bool:
    if speaker := writer.speaker(speaker_id):
        writer.erase(writer.erasure_of(speaker, time.time()))
    return speaker is not None


def _set_barred(writer: StoreWriter, speaker_id: str, *, is_barred: bool) -> None:
    change = opt_outs.OptOut(writer.state.speaker_hash(speaker_id), is_barred, time.time())
    opt_outs.put(writer, [change])


@dataclass(frozen=True)
class Erasing:
    store: Store
    audit: Audit

    def erase(self, caller: Caller, speaker_id: str) -> None:
        speaker_id = valid_id(speaker_id)
        with self.store.writing() as writer:
            erased = _erased(writer, speaker_id)
            if not erased and not writer.id_was_erased(speaker_id):
                raise unknown_speaker(speaker_id)
        if erased:
            AuditLine.of("delete", caller, writer.state, speaker_id).log()
        # Also for a repeat, since the first request may have ended in a crash or a refusal here.
        self.store.require_no_remains()
        if not erased:
            raise unknown_speaker(speaker_id)

    def opt_out(self, caller: Caller, speaker_id: str) -> replies.OptOut:
        speaker_id = valid_id(speaker_id)
        with self.store.writing() as writer:
            erased = _erased(writer, speaker_id)
            _set_barred(writer, speaker_id, is_barred=True)
        AuditLine.of("opt_out", caller, writer.state, speaker_id, erased=erased).log()
        self.store.require_no_remains()
        return replies.OptOut(speaker_id=speaker_id, erased=erased)

    def lift_opt_out(self, caller: Caller, speaker_id: str) -> None:
        speaker_id = valid_id(speaker_id)
        with self.store.writing() as writer:
            if not opt_outs.barred_among(writer, [speaker_id]):
                raise TembrError("not_found", f"The id {speaker_id!r} has not opted out.")
            _set_barred(writer, speaker_id, is_barred=False)
        AuditLine.of("lift_opt_out", caller, writer.state, speaker_id).log()

    def remove_recording(self, caller: Caller, recording_id: str) -> None:
        with self.store.writing() as writer:
            owners = writer.with_serials(StoredSpeaker.serials_in(recording_id))
            speaker = writer.held(owners[0].id) if owners else None
            stored = writer.recordings(speaker) if speaker else []
            kept = [
                each for each in stored if speaker and speaker.recording_id(each) != recording_id
            ]
            if not speaker or len(kept) == len(stored):
                raise TembrError("unknown_recording", "No recording has this id.")
            if not joined_voiceprints(kept, writer.state.models):
                detail = "No voiceprint would be left. Erase the speaker, or use mode=replace."
                raise TembrError("last_recording", detail)
            rebuilt = speaker.holding(kept, list(writer.state.models))
            writer.put(replace(rebuilt, updated_at=time.time()), kept)
            line = AuditLine.of(
                "delete_recording", caller, writer.state, speaker.id, recording_id=recording_id
            )
            self.audit.keep(writer, speaker, line)
        line.log()
        self.store.require_no_remains()

    def expire_some(self, idle_seconds: Seconds) -> bool:
        """False if there was nobody."""
        idle_before = time.time() - idle_seconds
        with self.store.reading() as reader:
            if not (idle := reader.page(limit=_EXPIRED_AT_ONCE, wanted=expired(idle_before))):
                return False
        with self.store.writing_batch() as writer:
            # One of them may have matched just now.
            held = filter(None, (writer.held(each.id) for each in idle))
            idle = [
                each
                for each in held
                if each.kind == "customer" and each.standing.idle_since < idle_before
            ]
            writer.erase(*(writer.erasure_of(each, time.time()) for each in idle))
        for speaker in idle:
            AuditLine.of("expire", Caller("", "service", True), writer.state, speaker.id).log()
        return True
