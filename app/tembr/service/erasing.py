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
            if not (speaker := writer.speaker(speaker_id)):
                raise unknown_speaker(speaker_id)
            writer.erase(
                Erasure(speaker.serial, writer.state.speaker_hash(speaker_id), time.time())
            )
        audit("delete", caller, writer.state, speaker_id)
