"""Identifying and verifying speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tembr import replies
from tembr.audio.reader import AudioReader, Recording, Upload
from tembr.core.audio_options import AudioOptions
from tembr.core.errors import TembrError
from tembr.core.sound.speech import MIN_SPEECH_SECONDS
from tembr.core.speaker_id import speaker_id as valid_id
from tembr.core.spectrum.features import Spectra, SpectrumMethod
from tembr.core.voiceprint.model import MIN_ENROLMENT_SECONDS
from tembr.service import describe
from tembr.service.audit import Caller, audit
from tembr.service.classifiers import MOST_VOTERS, Classifiers
from tembr.service.gallery import Gallery, Hit
from tembr.service.mirror import Mirror

_SPECTRA_SHOWN = 3


@dataclass(frozen=True)
class Probe:
    upload: Upload
    audio: AudioOptions
    false_accept_rate: float | None = None


@dataclass(frozen=True)
class Search:
    top_k: int = 5
    among: Sequence[str] | None = None
    method: replies.Method = "voiceprint"
    with_spectra: bool = False


@dataclass(frozen=True)
class _Comparison:
    recording: Recording
    hits: list[Hit]
    fields: dict[str, Any]  # those of `replies.Judged`, but for the decision

    def decision(self, best: Hit | None) -> replies.Decision:
        if self.recording.speech.seconds < MIN_SPEECH_SECONDS:
            return "insufficient_speech"
        passes = best is not None and best.ready and best.score >= self.fields["threshold"]
        return "match" if passes else "no_match"


@dataclass(frozen=True)
class Recognition:
    mirror: Mirror
    reader: AudioReader
    classifiers: Classifiers
    false_accept_rate: float

    def _compare(
        self, gallery: Gallery, probe: Probe, count: int, among: Sequence[str] | None
    ) -> _Comparison:
        rate = (
            self.false_accept_rate if probe.false_accept_rate is None else probe.false_accept_rate
        )
        if rate > self.false_accept_rate:
            detail = (
                "`false_accept_rate` may be stricter than the service's "
                f"{self.false_accept_rate:g}, never looser."
            )
            raise TembrError("unsupported_rate", detail)
        tail = gallery.model.calibration.tail
        tail.require(rate)
        [recording] = self.reader.read([probe.upload], probe.audio)
        enough = recording.speech.seconds >= MIN_SPEECH_SECONDS
        voiceprint = gallery.model.voiceprint(recording.speech) if enough else None
        hits, compared = gallery.search(voiceprint, count, among)
        threshold = tail.threshold(rate, max(compared, 1))
        fields = {
            **describe.heard(recording, gallery.model.file),
            "threshold": threshold.score,
            "threshold_extrapolated": threshold.extrapolated,
            "false_accept_rate": rate,
        }
        return _Comparison(recording, hits, fields)

    def verify(self, caller: Caller, speaker_id: str, probe: Probe) -> replies.Verification:
        speaker_id, (gallery, state) = valid_id(speaker_id), self.mirror.current()
        if not gallery.is_ready(speaker_id):
            detail = (
                f"This speaker has under {MIN_ENROLMENT_SECONDS:g} s of speech. "
                "Enrol more with mode=add."
            )
            raise TembrError("needs_more_speech", detail)
        compared = self._compare(gallery, probe, 1, [speaker_id])
        hit = next(iter(compared.hits), None)
        decision, score = compared.decision(hit), hit.score if hit else None
        reply = replies.Verification(
            speaker_id=speaker_id, decision=decision, score=score, **compared.fields
        )
        audit(
            "verify",
            caller,
            state,
            speaker_id,
            decision=decision,
            score=score,
            threshold=reply.threshold,
        )
        return reply

    def identify(self, caller: Caller, probe: Probe, search: Search) -> replies.Identification:
        among = None if search.among is None else [valid_id(name) for name in search.among]
        gallery, state = self.mirror.current()
        count = search.top_k if search.method == "voiceprint" else max(search.top_k, MOST_VOTERS)
        compared = self._compare(gallery, probe, count, among)
        hits, votes, spectra = compared.hits, dict[str, int](), None
        if hits and (search.method != "voiceprint" or search.with_spectra):
            spectra = Spectra.of(compared.recording.speech.samples)
            if search.method != "voiceprint":
                hits, votes = self._voted(hits, spectra, search.method)
        best = next(iter(hits), None)
        decision = compared.decision(best)
        matched = best.speaker_id if best and decision == "match" else None
        # Near misses would tell an attacker whose voice to try, and how close they came.
        shown = hits[: search.top_k if caller.is_admin else int(decision == "match")]
        reply = replies.Identification(
            decision=decision,
            speaker_id=matched,
            candidates=[
                replies.Candidate(
                    speaker_id=hit.speaker_id,
                    score=hit.score,
                    status=describe.status(hit.ready),
                    votes=votes.get(hit.speaker_id),
                )
                for hit in shown
            ],
            method=search.method,
            spectra=self._spectra(spectra, shown) if spectra and search.with_spectra else None,
            **compared.fields,
        )
        score = best.score if best else None
        audit(
            "identify",
            caller,
            state,
            matched,
            decision=decision,
            score=score,
            threshold=reply.threshold,
        )
        return reply

    def _voted(
        self, hits: list[Hit], spectra: Spectra, method: SpectrumMethod
    ) -> tuple[list[Hit], dict[str, int]]:
        voting = {hit.speaker_id: hit for hit in hits[:MOST_VOTERS]}
        fitted = self.classifiers.of_speakers(list(voting), method)
        if fitted is None:
            return hits[MOST_VOTERS:], {}
        order, votes = fitted.voters.vote(self.classifiers.model.features(spectra, method))
        ordered = [voting[fitted.speaker_ids[index]] for index in order]
        return ordered + hits[MOST_VOTERS:], dict(
            zip(fitted.speaker_ids, votes.tolist(), strict=True)
        )

    def _spectra(self, probe: Spectra, hits: list[Hit]) -> replies.Spectra:
        model, decibels = self.classifiers.model, 10 / np.log(10)
        means = self.classifiers.means(
            [hit.speaker_id for hit in hits[:_SPECTRA_SHOWN]], "spectrum"
        )
        return replies.Spectra(
            frequencies_hz=np.round(model.frequencies_hz("spectrum"), 1).tolist(),
            probe=np.round(decibels * model.features(probe, "spectrum").astype(float), 1).tolist(),
            candidates=[np.round(decibels * mean, 1).tolist() for mean in means],
        )
