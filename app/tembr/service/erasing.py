"""Erasing speakers."""

import time
from dataclasses import dataclass

from tembr.core.speaker_id import speaker_id as valid_id
from tembr.service.audit import Caller, audit
from tembr.service.gallery import unknown_speaker
from tembr.store.store import Store
from tembr.store.transaction import Erasure


@dataclass(frozen=True)
class Erasing:
    store: Store

    def erase(self, caller: Caller, speaker_id: str) -> None:
        speaker_id = valid_id(speaker_id)
        with self.store.writing() as writer:
            if speaker := writer.speaker(speaker_id):
                speaker_hash = writer.state.speaker_hash(speaker_id)
                writer.erase(Erasure(speaker.serial, speaker_hash, time.time()))
            elif not writer.id_was_erased(speaker_id):
                raise unknown_speaker(speaker_id)
        if speaker:
            audit("delete", caller, writer.state, speaker_id)
        # Also for a repeat, since the first request may have ended in a crash or a refusal here.
        self.store.require_no_remains()
        if not speaker:
            raise unknown_speaker(speaker_id)
