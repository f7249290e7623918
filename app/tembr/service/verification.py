"""Telling whether a recording is the customer whom it claims to be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tembr import replies
from tembr.audio.reader import AudioReader, Recording
from tembr.core.speaker_id import speaker_id as valid_id
from tembr.service.audit import Caller
from tembr.service.claims import Claim, Claims
from tembr.service.probes import Probe, Terms, Trial
from tembr.store.records import StoredSpeaker


def verification_of(caller: Caller, trial: Trial, speaker: StoredSpeaker) -> replies.Verification:
    best = trial.verdict.best
    return replies.Verification(
        **trial.judged(caller, speaker.graph_id), speaker_id=speaker.id, score=best and best.score
    )


@dataclass(frozen=True)
class Verification:
    reader: AudioReader
    claims: Claims

    def verify(self, caller: Caller, speaker_id: str, probe: Probe) -> replies.Verification:
        speaker_id, hear = valid_id(speaker_id), partial(probe.recording, self.reader)
        return self.verify_heard(caller, speaker_id, probe.terms, probe.digest(caller), hear)

    def verify_heard(
        self,
        caller: Caller,
        speaker_id: str,
        terms: Terms,
        digest: str,
        hear: Callable[[], Recording],
    ) -> replies.Verification:
        reply_to = partial(verification_of, caller)
        return self.claims.judge(
            Claim(caller, speaker_id, terms, digest, hear, replies.Verification, reply_to)
        )
