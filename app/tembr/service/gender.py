"""Telling whether a voice sounds male or female. It plays no part in a match."""

from dataclasses import dataclass

from tembr import replies
from tembr.audio.reader import AudioReader, Upload
from tembr.core.audio_options import AudioOptions
from tembr.core.gender.model import MIN_GENDER_SECONDS, FusedModel, Verdict, code_evidence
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
        speech, coder = probe.speech, self.fused.coder
        if speech.seconds < MIN_GENDER_SECONDS:
            verdict = Verdict.from_log_odds(0)
        elif method == "codes":
            codes = coder.codes(speech.narrow_samples, speech.is_speech)
            verdict = coder.verdict(code_evidence(coder.table, codes), speech.seconds)
        else:
            evidence = self.fused.evidence(speech.narrow_samples, speech.log_mel, speech.is_speech)
            verdict = self.fused.verdict(evidence, speech.seconds)
        return replies.GenderAnswer(
            gender=verdict.gender,
            confidence=verdict.confidence,
            method=method,
            **describe.heard(probe, coder.file if method == "codes" else self.fused.file),
        )
