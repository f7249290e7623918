"""Judges a recording against the one customer whom it claims to be, as one attempt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Generic, TypeVar

from tembr import replies
from tembr.audio.reader import Recording
from tembr.core.errors import TembrError
from tembr.core.speaker_id import unknown_speaker
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import MIN_ENROLMENT_SECONDS
from tembr.service import hearing
from tembr.service.attempts import Attempts
from tembr.service.audit import Audit, AuditLine, Caller
from tembr.service.moving import Moving, login_of
from tembr.service.probes import Terms, Trial
from tembr.service.replays import Remembered, probe_print
from tembr.service.roster import RosterMirror
from tembr.store.journal import FINGERPRINTS, LOGINS
from tembr.store.reader import DatabaseState
from tembr.store.records import StoredSpeaker
from tembr.store.store import Store

Reply = TypeVar("Reply", replies.Verification, replies.Identification)


def customer(speaker_id: str, speaker: StoredSpeaker | None) -> StoredSpeaker:
    """To a query key, staff and fraudsters must look as if they did not exist."""
    if speaker is None or speaker.kind != "customer":
        raise unknown_speaker(speaker_id)
    return speaker


def require_ready(speaker: StoredSpeaker) -> None:
    if not speaker.voiceprint.ready:
        detail = (
            f"This speaker has under {MIN_ENROLMENT_SECONDS:g} s of speech. "
            "Enrol more with mode=add."
        )
        raise TembrError("needs_more_speech", detail)


@dataclass(frozen=True)
class Claim(Generic[Reply]):
    caller: Caller
    speaker_id: str
    terms: Terms
    digest: str  # the same for a retry
    hear: Callable[[], Recording]
    reply_type: type[Reply]
    reply_to: Callable[[Trial, StoredSpeaker], Reply]

    @property
    def is_search(self) -> bool:
        """It remembers nothing, and ignores replay."""
        return self.reply_type is replies.Identification

    @property
    def action(self) -> str:
        return "identify" if self.is_search else "verify"

    def answered_again(self, answer: bytes, state: DatabaseState) -> Reply:
        reply = self.reply_type.model_validate_json(answer)
        outcome = reply.model_dump(include={"decision", "reason", "model"})
        AuditLine.of(self.action, self.caller, state, self.speaker_id, retry=True, **outcome).log()
        return reply


@dataclass(frozen=True)
class Claims:
    store: Store
    rosters: RosterMirror
    network: VoiceprintModel
    false_accept_rate: float
    attempts: Attempts
    audit: Audit
    moving: Moving

    def judge(self, claim: Claim[Reply]) -> Reply:
        claim = replace(claim, hear=cache(claim.hear))
        with self.audit.refusals(claim.action, claim.caller, claim.speaker_id):
            while True:
                if reply := self._judged(claim):
                    return reply

    def _judged(self, claim: Claim[Reply]) -> Reply | None:
        """None if the speaker was enrolled anew meanwhile."""
        with self.store.reading() as reader:
            speaker = customer(claim.speaker_id, reader.speaker(claim.speaker_id))
            if first := self.attempts.first_answer(reader, speaker, claim.digest):
                return claim.answered_again(first, reader.state)
            remembered = Remembered.of(reader, speaker)
        if not claim.is_search:
            require_ready(speaker)
        roster = self.rosters.current(reader.state)
        comparer = claim.terms.comparer(roster, self.false_accept_rate)
        trial = Trial.of(hearing.heard(claim.hear(), self.network, roster), comparer, claim.terms)
        trial = trial.among([speaker]).throughout(speaker)
        heard = trial.voice and (trial.voice, probe_print(trial.voice))
        replayed = bool(heard and remembered.include(*heard, roster))
        login = None if replayed or claim.is_search else login_of(trial)
        reply = claim.reply_to(trial, speaker)

        # Nobody learns a verdict but through this transaction, so racing requests gain nothing.
        with self.store.noting() as writer:
            held = customer(speaker.id, writer.held(speaker.id))
            if first := self.attempts.first_answer(writer, held, claim.digest):
                return claim.answered_again(first, writer.state)
            if held.version != speaker.version:
                return None
            if heard and not replayed and held.standing.matched_at != speaker.standing.matched_at:
                replayed = Remembered.of(writer, held).include(*heard, roster)
            if replayed and not claim.is_search:
                reply = claim.reply_to(trial := replace(trial, replayed=True), speaker)
            # A search passes a replay, which must not wipe out the failures.
            if not (replayed and reply.decision == "match"):
                writer.set_standing(held, self.attempts.after(held.standing, reply.decision))
            if heard and reply.decision == "match" and not claim.is_search:
                FINGERPRINTS.add(writer, held, heard[1].fingerprint.to_bytes())
            if login and not replayed:
                LOGINS.add(writer, held, login.to_bytes())
            line = AuditLine.of(
                claim.action, claim.caller, writer.state, held.id, **trial.audited(reply)
            )
            self.audit.keep(writer, held, line)
            self.attempts.keep_answer(writer, held, claim.digest, reply.model_dump_json().encode())
        line.log()
        if login and not replayed:
            self.moving.move_if_due(claim.caller, held, roster)
        return reply
