"""A live call that verifies or identifies."""

import time
from dataclasses import replace

import numpy as np

from tembr import replies
from tembr.audio.live import LiveAudio
from tembr.core.sound.passages import Passage
from tembr.core.types import FRAMES_PER_SECOND, Seconds
from tembr.core.voiceprint.fingerprint import Fingerprint
from tembr.service import attempts
from tembr.service.audit import AuditLine
from tembr.service.calls.call import Call, CallRequest, erased
from tembr.service.claims import Claims
from tembr.service.identification import Identification
from tembr.service.moving import login_of
from tembr.service.probes import Trial
from tembr.service.replays import Remembered, probe_print
from tembr.service.verification import verification_of
from tembr.store.journal import FINGERPRINTS, LOGINS
from tembr.store.notes import NoteWriter
from tembr.store.records import StoredSpeaker
from tembr.store.sessions import StoredSession

# An impostor's score wanders, so over a whole call they pass as often as in so many uploads.
_LOOKS = 3.0
# An owner's score wanders too. A match is withdrawn only this far under its threshold.
_LEEWAY = 2.0
_OPENING_CHECK_SECONDS, _RECHECKED_FRAMES = 1.5, 2 * FRAMES_PER_SECOND


class MatchingCall(Call):
    def __init__(
        self,
        session: StoredSession,
        request: CallRequest,
        audio: LiveAudio,
        claims: Claims,
        identification: Identification,
    ) -> None:
        self._identification, self._is_search = identification, request.purpose == "identify"
        # The one who is claimed, or whom a search has matched.
        self._speaker: StoredSpeaker | None = None
        self._remembered = Remembered((), ())
        self._is_attempt = request.speaker_id is not None
        if self._is_attempt:
            [self._speaker] = identification.named(request.search)
            with claims.store.reading() as reader:
                self._remembered = Remembered.of(reader, self._speaker)
        is_format_1 = self._speaker is not None and self._speaker.voiceprint.decoys is None
        super().__init__(session, request, audio, claims, with_decoys=is_format_1)
        self._trial: Trial | None = None
        self._fingerprint, self._checked_frame = Fingerprint.empty(), -1
        self._searched, self._is_counted, self._is_replayed = 1, False, False
        self._matched_at_ns: int | None = None

    def _before_speech(self, passage: Passage) -> None:
        if self._voices.is_full and len(self._voices.voices.callers) == 1:
            self._check_for_replay()  # of speech that is about to go

    def _check_for_replay(self, *, of_at_least: Seconds = 0, again: bool = False) -> None:
        """Of the speech since the last check, if there is so much, and a little before it."""
        voice = self._voices.voices.main
        if not self._is_attempt or not voice or self._is_replayed:
            return
        spoken = voice.recording.frame_numbers[voice.recording.is_speech & voice.chosen]
        checked = 0 if again else int(np.searchsorted(spoken, self._checked_frame, "right"))
        if len(spoken) - checked <= of_at_least * FRAMES_PER_SECOND:
            return
        probe = probe_print(voice, spoken[max(checked - _RECHECKED_FRAMES, 0)])
        self._is_replayed = self._remembered.include(voice, probe, self._roster)
        self._fingerprint = self._fingerprint.followed_by(probe.fingerprint)
        self._checked_frame = spoken[-1]

    def _judge(self, *, is_final: bool) -> Trial:
        terms, has_matched = self.request.terms, self._matched_at_ns is not None
        comparer = replace(
            terms.comparer(self._roster, self._claims.false_accept_rate), looks=_LOOKS
        )
        trial = replace(
            Trial.of(self._heard, comparer, terms),
            awaits_more=not is_final and not has_matched,
            leeway=_LEEWAY * has_matched,
        )
        if self._speaker and (self._is_attempt or has_matched):
            trial = trial.among([self._speaker], self._searched).throughout(self._speaker)
        else:
            trial, self._speaker = self._identification.searched(trial, self.request.search)
            self._searched = trial.searched
        self._voices.voices = trial.heard.voices
        # Before the first match, and through the opening. Later, as speech leaves the window.
        is_opening = trial.voice is not None and trial.voice.earlier is None
        if is_final or (trial.verdict.matched and not has_matched):
            self._check_for_replay()
        elif trial.verdict.matched and is_opening:
            self._check_for_replay(of_at_least=_OPENING_CHECK_SECONDS)
        return self._with_replay(trial)

    def _with_replay(self, trial: Trial) -> Trial:
        return replace(trial, replayed=True) if self._is_replayed and not self._is_search else trial

    def _reply(self, trial: Trial) -> replies.Verification | replies.Identification:
        request = self.request
        if self._is_search:
            return self._identification.answered(request.caller, trial, request.search)[1]
        assert self._speaker
        return verification_of(request.caller, trial, self._speaker)

    def _event(self, *, has_news: bool, ending: replies.Ending | None) -> replies.CallEvent:
        last, main = self._trial, self._voices.voices.main
        is_settled = last and last.verdict.matched and main and main.earlier
        if last and has_news and is_settled and self._voices.is_steady and ending is None:
            # Scoring again would change little, and costs a pretrained model a whole pass.
            self._trial, has_news = replace(last, heard=self._heard), False
        while True:
            if has_news or self._trial is None:
                self._trial = self._judge(is_final=ending is not None)
            if event := self._committed(self._trial, ending):
                return event
            has_news, self._roster = True, self._claims.rosters.current()

    def _committed(self, trial: Trial, ending: replies.Ending | None) -> replies.CallEvent | None:
        """None if the speaker was enrolled anew meanwhile."""
        claims, is_final, had_matched = self._claims, ending is not None, self._matched_at_ns
        has_speech = trial.voice is not None and trial.voice.present_seconds >= 1
        login = login_of(trial) if is_final and has_speech and not self._is_search else None
        with claims.store.noting() as writer:
            # Most seconds change nothing of the speaker, and their erasure ends the session anyway.
            is_routine = writer.state == self._state and not is_final and self._is_noted(trial)
            held = None if is_routine else self._held(writer)
            if held and self._speaker and held.version != self._speaker.version:
                self._speaker = held
                return None
            if held:
                trial = self._trial = self._note(writer, held, trial, is_final=is_final)
            match, speaker_id = trial.verdict.matched, self._speaker.id if self._speaker else None
            reply, line = self._reply(trial), None
            # The first match too, since the caller may act on it.
            if is_final or (match and not had_matched):
                outcome = trial.audited(reply) | {"session_id": self._session.id, "final": is_final}
                request = self.request
                line = AuditLine.of(
                    request.purpose, request.caller, writer.state, speaker_id, **outcome
                )
            if held and line:
                claims.audit.keep(writer, held, line)
            if held and login and match:
                LOGINS.add(writer, held, login.to_bytes())
            event = self._event_of({"score": match and match.score} | reply.model_dump(), ending)
            self._save(writer, event, speaker_id)
        if line:
            line.log()
        if held and login and match:
            claims.moving.move_if_due(self.request.caller, held, self._roster)
        return event

    def _is_noted(self, trial: Trial) -> bool:
        """Whether the attempt and any match are in the speaker's standing already."""
        is_counted = self._is_counted or not self._is_attempt
        return is_counted and (self._matched_at_ns is not None or not trial.verdict.matched)

    def _held(self, writer: NoteWriter) -> StoredSpeaker | None:
        if not self._speaker:
            return None
        held = writer.held(self._speaker.id)
        if not held or held.serial != self._speaker.serial or held.kind != "customer":
            raise erased()
        return held

    def _note(
        self, writer: NoteWriter, held: StoredSpeaker, trial: Trial, *, is_final: bool
    ) -> Trial:
        """Changes the speaker's standing and remembers the call. A racing copy spoils it."""
        assert self._speaker
        standing, limit = held.standing, self._claims.attempts
        # It counts as a failure from the first score that it shows, until it ends in a match.
        if self._is_attempt and trial.voice and not self._is_counted:
            limit.require_open(standing)
            standing, self._is_counted = limit.after(standing, "no_match"), True
        is_first_match = bool(trial.verdict.matched) and self._matched_at_ns is None
        if is_first_match and standing.matched_at != self._speaker.standing.matched_at:
            self._remembered = Remembered.of(writer, held)
            self._check_for_replay(again=True)
            trial = self._with_replay(trial)
        if trial.verdict.matched and (is_first_match or is_final):
            self._matched_at_ns = self._matched_at_ns or time.time_ns()
            standing = attempts.matched(standing)
            if is_final and self._is_attempt and not self._is_replayed:
                standing = attempts.cleared(standing)
        writer.set_standing(held, standing)
        # From the first match on, so that a copy cannot pass beside it.
        if self._matched_at_ns and not self._is_search and (is_first_match or is_final):
            FINGERPRINTS.remove(writer, held, self._matched_at_ns)
            FINGERPRINTS.add(writer, held, self._fingerprint.to_bytes(), self._matched_at_ns)
        return trial
