"""Telling which customer is speaking, if any."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from tembr import replies
from tembr.audio.reader import AudioReader, Recording
from tembr.core.errors import TembrError
from tembr.core.speaker_id import speaker_id as valid_id
from tembr.core.spectrum.features import Spectra
from tembr.core.voiceprint.verdict import Candidate, Verdict
from tembr.service import attempts, describe, hearing, spectrum_vote
from tembr.service.audit import BRIEF_WAIT_SECONDS, AuditLine, Caller
from tembr.service.claims import Claim, Claims, customer
from tembr.service.classifiers import MOST_VOTERS, Classifiers
from tembr.service.customers import CustomerMirror
from tembr.service.probes import Probe, Terms, Trial
from tembr.store.reader import DatabaseState, StoreReader
from tembr.store.records import StoredSpeaker


@dataclass(frozen=True)
class Search:
    top_k: int = 5
    among: Sequence[str] | None = None
    method: replies.Method = "voiceprint"
    with_spectra: bool = False

    @property
    def distinct_ids(self) -> list[str]:
        return sorted({valid_id(name) for name in self.among or ()})


def _shown(candidates: Sequence[Candidate], answer: Verdict, most: int) -> list[Candidate]:
    """The best, and in any case the match, though unfinished enrolments outrank it."""
    if answer.matched and answer.matched not in candidates[:most]:
        return [*candidates[: max(most - 1, 0)], answer.matched]
    return list(candidates[:most])


def _is_as_it_was(reader: StoreReader, speaker: StoredSpeaker | None, since: DatabaseState) -> bool:
    changed = [] if reader.state == since else reader.changed_since(since)
    return speaker is not None and changed is not None and speaker.serial not in changed


@dataclass(frozen=True)
class Identification:
    reader: AudioReader
    claims: Claims
    customers: CustomerMirror
    classifiers: Classifiers

    def identify(self, caller: Caller, probe: Probe, search: Search) -> replies.Identification:
        hear = partial(probe.recording, self.reader)
        if len(ids := search.distinct_ids) != 1:
            return self.identify_heard(caller, probe.terms, search, hear)
        claim = Claim(
            caller,
            ids[0],
            probe.terms,
            probe.digest(caller, search),
            hear,
            replies.Identification,
            lambda trial, _: self.answered(caller, trial, search)[1],
        )
        return self.claims.judge(claim)

    def identify_heard(
        self, caller: Caller, terms: Terms, search: Search, hear: Callable[[], Recording]
    ) -> replies.Identification:
        claims, hear = self.claims, cache(hear)
        with claims.audit.refusals("identify", caller, None):
            while True:
                roster = claims.rosters.current()
                comparer = terms.comparer(roster, claims.false_accept_rate)
                self.named(search)  # an unknown id is refused before the work
                trial = Trial.of(hearing.heard(hear(), claims.network, roster), comparer, terms)
                trial, reply = self.answered(caller, self.searched(trial, search)[0], search)
                outcome = trial.audited(reply)
                line = AuditLine.of("identify", caller, roster.state, reply.speaker_id, **outcome)
                if reply.speaker_id is None or self._confirm(reply.speaker_id, roster.state, line):
                    line.log()
                    return reply

    def named(self, search: Search) -> list[StoredSpeaker]:
        if not (ids := search.distinct_ids):
            return []
        with self.claims.store.reading() as reader:
            found = {speaker.id: speaker for speaker in reader.with_ids(ids)}
        return [customer(name, found.get(name)) for name in ids]

    def searched(self, trial: Trial, search: Search) -> tuple[Trial, StoredSpeaker | None]:
        """With the speaker who matches."""
        if speakers := self.named(search):
            trial = trial.among(speakers)
        else:
            gallery = self.customers.current(trial.comparer.roster.state)
            count = (
                search.top_k if search.method == "voiceprint" else max(search.top_k, MOST_VOTERS)
            )
            speakers = (
                trial.comparer.shortlisted(trial.voice, gallery, count) if trial.voice else []
            )
            trial = trial.among(
                [each for each in speakers if each.kind == "customer"], gallery.ready_count
            )
        match = trial.verdict.matched
        for speaker in speakers:
            if match and speaker.id == match.speaker_id:
                trial = trial.throughout(speaker)
                return trial, speaker if trial.verdict.matched else None
        return trial, None

    def answered(
        self, caller: Caller, trial: Trial, search: Search
    ) -> tuple[Trial, replies.Identification]:
        """A spectrum method reorders the trial's candidates."""
        votes, spectra = dict[str, int](), None
        if trial.candidates and (search.method != "voiceprint" or search.with_spectra):
            spectra = Spectra.of(trial.heard.speech.samples)
            if search.method != "voiceprint":
                ordered, votes = spectrum_vote.voted(
                    self.classifiers, list(trial.candidates), spectra, search.method
                )
                trial = replace(trial, candidates=ordered)
        answer = trial.verdict
        # Near misses would tell an attacker whose voice to try, and how close they came.
        shown = _shown(trial.candidates, answer, search.top_k if caller.is_admin else 0)
        reply = replies.Identification(
            **trial.judged(caller),
            speaker_id=answer.matched.speaker_id if answer.matched else None,
            candidates=[describe.candidate(each, votes.get(each.speaker_id)) for each in shown],
            method=search.method,
        )
        if spectra and search.with_spectra:
            reply.spectra = spectrum_vote.plotted(self.classifiers, shown, spectra)
        return trial, reply

    def _confirm(self, speaker_id: str, since: DatabaseState, line: AuditLine) -> bool:
        """Notes a match, unless the speaker was erased or changed while the probe was heard."""
        store = self.claims.store
        with suppress(TembrError), store.noting(BRIEF_WAIT_SECONDS) as writer:
            speaker = writer.held(speaker_id)
            if stands := _is_as_it_was(writer, speaker, since):
                assert speaker
                writer.set_standing(speaker, attempts.matched(speaker.standing))
                self.claims.audit.keep(writer, speaker, line)
            return stands
        with store.reading() as reader:
            return _is_as_it_was(reader, reader.speaker(speaker_id), since)
