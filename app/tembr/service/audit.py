"""One line for each enrolment, deletion and decision. It names no speaker."""

import logging
from dataclasses import dataclass

from tembr.store.transaction import DatabaseState

_log = logging.getLogger("tembr.audit")


@dataclass(frozen=True)
class Caller:
    request_id: str
    key_name: str
    is_admin: bool


def audit(
    action: str, caller: Caller, state: DatabaseState, speaker_id: str | None, **outcome: object
) -> None:
    fields = {
        "action": action,
        "request_id": caller.request_id,
        "key": caller.key_name,
        "speaker": None if speaker_id is None else state.speaker_hash(speaker_id),
        "score": None,
        "threshold": None,
        "model": state.model_fingerprint,
    }
    _log.info("audit", extra={"fields": {**fields, **outcome}})
