"""Moves a speaker to a new model from their ordinary logins.

Whoever's voice is taken becomes the voiceprint. So a login counts only if an impostor would hardly
ever reach its score, and it takes two that agree under the new model.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tembr.core.errors import TembrError
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.service.arrivals import KeptVoiceprints, stored_recording
from tembr.service.audit import BRIEF_WAIT_SECONDS, Audit, AuditLine, Caller
from tembr.service.comparison import Comparer
from tembr.service.probes import Trial
from tembr.service.roster import Roster
from tembr.store.journal import LOGINS
from tembr.store.records import StoredRecording, StoredSpeaker
from tembr.store.store import Store

# The false-accept rates of a login that counts, and of the agreement between two. Among the
# calibration speakers, impostors get two logins at 0.005, and none at the first rate.
_LOGIN_RATE, _AGREEMENT_RATE = 0.003, 0.001
_LEAST_SECONDS = 6.0


def login_of(trial: Trial) -> StoredRecording | None:
    """The probe under the new model, if its speaker has yet to move and it may count."""
    match, voice, roster = trial.verdict.matched, trial.voice, trial.comparer.roster
    if not match or not voice or match.graph_id == roster.model.graph_id:
        return None
    usual, strict = (
        comparer.threshold(match.graph_id, 1).score
        for comparer in (trial.comparer, Comparer(roster, _LOGIN_RATE))
    )
    if match.score - match.threshold < strict - usual or trial.watchlist_hit:
        return None
    recording = stored_recording(trial.heard.recording, voice, [roster.model])
    return replace(recording, from_login=True)


def _agreeing(
    logins: Sequence[StoredRecording], speaker: StoredSpeaker, roster: Roster
) -> list[StoredRecording]:
    """The newest and those that are the same voice, if together they are enough."""
    *earlier, newest = logins
    comparer, model = Comparer(roster, _AGREEMENT_RATE), roster.model

    def agrees(other: StoredRecording) -> bool:
        enrolled = replace(speaker, graph_id=model.graph_id, voiceprint=_print(other, model))
        [found] = comparer.candidates(KeptVoiceprints(newest.voiceprints), [enrolled], 1)
        return found.score >= found.threshold

    chosen = [*filter(agrees, earlier), newest]
    seconds = sum(each.quality.speech_seconds for each in chosen)
    return chosen if len(chosen) >= 2 and seconds >= _LEAST_SECONDS else []


def _print(recording: StoredRecording, model: VoiceprintModel) -> Voiceprint:
    return recording.voiceprints[model.graph_id]


@dataclass(frozen=True)
class Moving:
    store: Store
    audit: Audit

    def move_if_due(self, caller: Caller, speaker: StoredSpeaker, roster: Roster) -> None:
        """The login has been answered for, and if this fails the next one tries again."""
        graph_id, now = roster.model.graph_id, time.time()
        with suppress(TembrError):
            with self.store.reading() as reader:
                kept = LOGINS.contents(reader, speaker)
            logins = [StoredRecording.from_bytes(each, now, graph_id) for each in kept]
            logins = [each for each in logins if graph_id in each.voiceprints]
            if not logins or not (chosen := _agreeing(logins, speaker, roster)):
                return
            with self.store.writing(BRIEF_WAIT_SECONDS) as writer:
                held = writer.held(speaker.id)
                if not held or held.version != speaker.version or writer.state.graph_id != graph_id:
                    return
                recordings = writer.recordings(held)
                batch = 1 + max(each.batch for each in recordings)
                recordings += [replace(each, batch=batch) for each in chosen]
                moved = replace(held.holding(recordings, [graph_id]), updated_at=now)
                writer.put(moved, recordings)
                line = AuditLine.of("move", caller, writer.state, held.id, logins=len(chosen))
                self.audit.keep(writer, moved, line)
            line.log()
