"""A voice that was heard, as a recording that can be stored."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tembr.audio.reader import Recording
from tembr.core.spectrum.features import Spectra
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.core.voiceprint.voices import Voice
from tembr.service.replays import probe_print
from tembr.store.records import StoredRecording


@dataclass(frozen=True)
class KeptVoiceprints:
    """Stands for a voice whose audio is gone."""

    by_graph_id: Mapping[str, Voiceprint]

    def voiceprint(self, model: VoiceprintModel, *, with_decoys: bool = False) -> Voiceprint:
        return self.by_graph_id[model.graph_id]


def stored_recording(
    recording: Recording, voice: Voice, models: Iterable[VoiceprintModel]
) -> StoredRecording:
    return StoredRecording(
        {model.graph_id: voice.voiceprint(model, with_decoys=True) for model in models},
        Spectra.of(voice.speech.samples),
        voice.quality,
        recording.speech.digest,
        recording.truncated,
        time.time(),
        probe_print(voice).fingerprint,
    )
