"""What a recording must show before it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass

from tembr import replies
from tembr.core.errors import Code, TembrError
from tembr.core.voiceprint.other_voice import is_throughout, other_voice
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.service.arrivals import KeptVoiceprints
from tembr.service.comparison import Comparer
from tembr.store.records import StoredRecording, StoredSpeaker, joined_voiceprints


@dataclass(frozen=True)
class Arrival:
    """One file of a request."""

    index: int
    name: str
    channel: int
    voices: list[replies.Voice]
    recording: StoredRecording
    stretches: Sequence[Voiceprint]  # of an addition, under the model that judges the speaker

    def refusal(self, code: Code, cause: str) -> TembrError:
        return TembrError(code, f"{cause} Nothing was stored.").about_file(self.index, self.name)


def joined_voice(comparer: Comparer, arrivals: Sequence[Arrival]) -> KeptVoiceprints:
    recordings = [each.recording for each in arrivals]
    return KeptVoiceprints(joined_voiceprints(recordings, comparer.roster.models))


def _original(speaker: StoredSpeaker, stored: Sequence[StoredRecording]) -> StoredSpeaker:
    """As they were when they first had enough speech, so that no additions can add up."""
    own = [each for each in stored if speaker.graph_id in each.voiceprints]
    for batch in sorted({each.batch for each in own}):
        first = speaker.holding([each for each in own if each.batch <= batch], [speaker.graph_id])
        if first.voiceprint.ready:
            break
    return first


def _require_one_voice(
    comparer: Comparer, graph_id: str, stored: Sequence[StoredRecording], new: Sequence[Arrival]
) -> None:
    recordings = [*(each.recording for each in new), *stored]
    prints = [each.voiceprints[graph_id] for each in recordings if graph_id in each.voiceprints]
    if (odd := other_voice(comparer.roster.model_of(graph_id), prints)) is not None:
        culprit = new[odd] if odd < len(new) else new[0]
        raise culprit.refusal("different_voice", "This is another voice than the other recordings.")


def _require_the_speaker(
    comparer: Comparer, original: StoredSpeaker, new: Sequence[Arrival]
) -> None:
    model = comparer.roster.model_of(original.graph_id)
    [together] = comparer.candidates(joined_voice(comparer, new), [original], 1)
    rise = together.threshold - comparer.threshold(original.graph_id, 1).score
    weakest = min(new, key=lambda each: comparer.score(joined_voice(comparer, [each]), original))
    doubtful = [
        each
        for each in new
        if not is_throughout(
            model,
            [each.recording.voiceprints[original.graph_id], *each.stretches],
            original.voiceprint,
            rise,
        )
    ]
    if doubtful or not together.passes:
        raise (doubtful or [weakest])[0].refusal(
            "different_voice",
            "This does not sound like the speaker's first enrolment throughout, or is too short "
            "to tell.",
        )


def require_admissible(
    comparer: Comparer,
    speaker: StoredSpeaker | None,
    stored: Sequence[StoredRecording],
    new: Sequence[Arrival],
    *,
    is_customer: bool,
) -> None:
    """`stored` are the speaker's recordings that stay."""
    original = _original(speaker, stored) if speaker and stored else None
    if original and not original.voiceprint.ready:
        # An unfinished enrolment opens nothing, and is too short to prove an addition against.
        _require_one_voice(comparer, original.graph_id, stored, new)
        original = None
    elif original:
        _require_the_speaker(comparer, original, new)
    else:
        _require_one_voice(comparer, comparer.roster.model.graph_id, (), new)
    voice = joined_voice(comparer, new)
    hit = comparer.watchlist_hit([voice], speaker.id if speaker else None) if is_customer else None
    if hit and not (original and comparer.score(voice, original) >= hit.score):
        raise TembrError("watchlist", "This voice is on the watchlist. Nothing was stored.")
