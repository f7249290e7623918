"""Telling whether a voice sounds male or female. It plays no part in a match."""

from dataclasses import dataclass

from tembr import replies
from tembr.audio.reader import AudioReader, Upload
from tembr.core.audio_options import AudioOptions
from tembr.core.gender.model import MIN_GENDER_SECONDS, FusedModel, Verdict
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.service import describe, hearing
from tembr.service.roster import RosterMirror


@dataclass(frozen=True)
class Gender:
    reader: AudioReader
    network: VoiceprintModel
    rosters: RosterMirror
    fused: FusedModel

    def answer(
        self, upload: Upload, method: replies.GenderMethod, audio: AudioOptions
    ) -> replies.GenderAnswer:
        [recording] = self.reader.read([upload], audio)
        probe = hearing.heard(recording, self.network, self.rosters.last_seen)
        voice, fused = probe.voices.main, self.fused
        if not voice or voice.seconds < MIN_GENDER_SECONDS:
            verdict = Verdict.from_log_odds(0)
        elif method == "codes":
            verdict = fused.codes_verdict(voice.speech)
        else:
            embedding = voice.voiceprint(self.network).embedding
            verdict = fused.verdict(fused.evidence(voice.speech, embedding))
        return replies.GenderAnswer(
            gender=verdict.gender,
            confidence=verdict.confidence,
            method=method,
            **describe.heard(probe, fused.coder.file if method == "codes" else fused.file),
        )
