"""Identifying and verifying speakers."""

from collections.abc import Sequence
from dataclasses import dataclass

from tembr import replies
from tembr.audio.reader import AudioReader, Recording, Upload
from tembr.core.audio_options import AudioOptions
from tembr.core.errors import TembrError
from tembr.core.sound.speech import MIN_SPEECH_SECONDS
from tembr.core.speaker_id import speaker_id as valid_id
from tembr.core.spectrum.features import Spectra
from tembr.core.types import Seconds
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.verdict import Candidate, Evidence, Verdict, verdict
from tembr.core.voiceprint.voiceprint import MIN_ENROLMENT_SECONDS
from tembr.service import describe, spectrum_vote
from tembr.service.audit import Caller, audit
from tembr.service.classifiers import MOST_VOTERS, Classifiers
from tembr.service.gallery import Found, Gallery
from tembr.service.mirror import Mirror
from tembr.store.transaction import DatabaseState


@dataclass(frozen=True)
class Probe:
    upload: Upload
    audio: AudioOptions
    false_accept_rate: float | None = None
    min_speech_seconds: Seconds = MIN_SPEECH_SECONDS


@dataclass(frozen=True)
class Search:
    top_k: int = 5
    among: Sequence[str] | None = None
    method: replies.Method = "voiceprint"
    with_spectra: bool = False


@dataclass(frozen=True)
class _Comparison:
    """A probe, heard and compared with the gallery."""

    probe: Probe
    recording: Recording
    found: Found
    false_accept_rate: float
    model: VoiceprintModel
    state: DatabaseState

    def verdict(self, candidates: Sequence[Candidate]) -> Verdict:
        seconds = self.recording.speech.seconds
        return verdict(Evidence(seconds, candidates, self.probe.min_speech_seconds))

    def judged(self, answer: Verdict) -> replies.Judged:
        return replies.Judged(
            **describe.heard(self.recording, self.model.file),
            decision=answer.decision,
            reason=answer.reason,
            threshold=answer.best.threshold if answer.best else self.found.threshold.score,
            threshold_extrapolated=self.found.threshold.extrapolated,
            false_accept_rate=self.false_accept_rate,
        )


def _audit(
    action: str,
    caller: Caller,
    state: DatabaseState,
    reply: replies.Verification | replies.Identification,
    answer: Verdict,
) -> None:
    audit(
        action,
        caller,
        state,
        reply.speaker_id,
        decision=reply.decision,
        reason=reply.reason,
        score=answer.best and answer.best.score,
        threshold=reply.threshold,
    )


def _require_ready(gallery: Gallery, speaker_id: str) -> None:
    if not gallery.is_ready(speaker_id):
        detail = (
            f"This speaker has under {MIN_ENROLMENT_SECONDS:g} s of speech. "
            "Enrol more with mode=add."
        )
        raise TembrError("needs_more_speech", detail)


def _shown(candidates: list[Candidate], answer: Verdict, most: int) -> list[Candidate]:
    """The best, and in any case the match, though unfinished enrolments outrank it."""
    if answer.matched and answer.matched not in candidates[:most]:
        return [*candidates[: max(most - 1, 0)], answer.matched]
    return candidates[:most]


@dataclass(frozen=True)
class Recognition:
    mirror: Mirror
    reader: AudioReader
    classifiers: Classifiers
    false_accept_rate: float

    def _rate(self, probe: Probe, model: VoiceprintModel) -> float:
        asked = probe.false_accept_rate
        if asked is not None and asked > self.false_accept_rate:
            detail = (
                "`false_accept_rate` may be stricter than the service's "
                f"{self.false_accept_rate:g}, never looser."
            )
            raise TembrError("unsupported_rate", detail)
        rate = self.false_accept_rate if asked is None else asked
        model.calibration.impostors.require(rate)
        return rate

    def _compare(
        self, gallery: Gallery, probe: Probe, count: int, among: Sequence[str] | None
    ) -> _Comparison:
        model, with_decoys = gallery.model, gallery.lacks_decoys(among)
        rate = self._rate(probe, model)
        [recording] = self.reader.read([probe.upload], probe.audio)
        enough = recording.speech.seconds >= probe.min_speech_seconds
        voiceprint = model.voiceprint(recording.speech, with_decoys=with_decoys) if enough else None
        # Hearing takes time, and a speaker who was erased meanwhile must not match.
        gallery, state = self.mirror.current(among)
        if gallery.model.graph_id != model.graph_id or gallery.lacks_decoys(among) > with_decoys:
            raise TembrError("storage_unavailable", "The database has just changed. Try again.")
        found = gallery.search(voiceprint, count, among, rate)
        return _Comparison(probe, recording, found, rate, found.model, state)

    def verify(self, caller: Caller, speaker_id: str, probe: Probe) -> replies.Verification:
        speaker_id = valid_id(speaker_id)
        gallery, _ = self.mirror.current([speaker_id])
        _require_ready(gallery, speaker_id)
        compared = self._compare(gallery, probe, 1, [speaker_id])
        answer = compared.verdict(compared.found.candidates)
        reply = replies.Verification(
            **dict(compared.judged(answer)),
            speaker_id=speaker_id,
            score=answer.best.score if answer.best else None,
        )
        _audit("verify", caller, compared.state, reply, answer)
        return reply

    def identify(self, caller: Caller, probe: Probe, search: Search) -> replies.Identification:
        among = None if search.among is None else [valid_id(name) for name in search.among]
        count = search.top_k if search.method == "voiceprint" else max(search.top_k, MOST_VOTERS)
        compared = self._compare(self.mirror.current(among)[0], probe, count, among)
        candidates, votes, spectra = compared.found.candidates, dict[str, int](), None
        if candidates and (search.method != "voiceprint" or search.with_spectra):
            spectra = Spectra.of(compared.recording.speech.samples)
            if search.method != "voiceprint":
                candidates, votes = spectrum_vote.voted(
                    self.classifiers, candidates, spectra, search.method
                )
        answer = compared.verdict(candidates)
        # Near misses would tell an attacker whose voice to try, and how close they came.
        shown = _shown(candidates, answer, search.top_k if caller.is_admin else 0)
        reply = replies.Identification(
            **dict(compared.judged(answer)),
            speaker_id=answer.matched.speaker_id if answer.matched else None,
            candidates=[describe.candidate(each, votes.get(each.speaker_id)) for each in shown],
            method=search.method,
        )
        if spectra and search.with_spectra:
            reply.spectra = spectrum_vote.plotted(self.classifiers, shown, spectra)
        _audit("identify", caller, compared.state, reply, answer)
        return reply
