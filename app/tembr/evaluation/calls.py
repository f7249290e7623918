"""Live calls of owners, of impostors, and of owners from whom someone takes over."""

from collections.abc import Sequence
from itertools import dropwhile

import numpy as np

from tembr.core.types import RATE_HZ, Samples
from tembr.evaluation.deployment import Deployment
from tembr.evaluation.guards import Account, Attack, enrolled, in_turn
from tembr.evaluation.rates import Tally
from tembr.replies import CallEvent

_CALL_SAMPLES, _OPENING_SAMPLES, _TAKEOVER_SAMPLES = (s * RATE_HZ for s in (30, 10, 7))
_IMPOSTOR_SAMPLES, _IMPOSTORS = 15 * RATE_HZ, 4
_MATCHED_WITHIN_SECONDS = (2, 3, 5)
_WITHDRAWN_WITHIN_SECONDS = 6


def _is_match(event: CallEvent) -> bool:
    return event.decision == "match"


def _from_match(events: Sequence[CallEvent]) -> list[CallEvent]:
    return list(dropwhile(lambda each: not _is_match(each), events))


def _talk(clips: Sequence[Samples], most_samples: int) -> Samples:
    return in_turn(*clips)[:most_samples]


def _owners(bank: Deployment, accounts: Sequence[Account], tally: Tally) -> None:
    for each in enrolled(bank, accounts):
        events = bank.call(each.id, _talk(each.owner.probes, _CALL_SAMPLES))
        later = _from_match(events)
        tally.count("calls: owners end in a match", each.id, happened=_is_match(events[-1]))
        for seconds in _MATCHED_WITHIN_SECONDS:
            in_time = bool(later) and later[0].speech_seconds <= seconds
            tally.count(f"calls: owners match within {seconds} s", each.id, happened=in_time)
        if later:
            withdrawn = not all(map(_is_match, later))
            tally.count("calls: an owner's match is withdrawn", each.id, happened=withdrawn)
        if _is_match(events[-1]):
            refused = any(event.decision == "no_match" for event in events[: -len(later)])
            tally.count("calls: no match shows before a match", each.id, happened=refused)
        for stranger in each.strangers[-1 :: -max(len(each.strangers) // _IMPOSTORS, 1)][
            :_IMPOSTORS
        ]:
            events = bank.call(each.id, _talk(stranger.clips, _IMPOSTOR_SAMPLES))
            tally.count("calls: impostors ever match", each.id, happened=bool(_from_match(events)))


def _interruptions(bank: Deployment, accounts: Sequence[Account], tally: Tally) -> None:
    """Each call has an id of its own, since the owner's clips would be replays the second time."""
    for each in enrolled(bank, accounts):
        opening, clips = _talk(each.owner.probes, _OPENING_SAMPLES), each.agent.clips
        change_seconds = len(opening) / RATE_HZ
        for other, is_staff in ((each.strangers[0].clips, False), (clips[-2:], True)):
            bank.enrol("called", each.owner.enrolment)
            if is_staff:
                bank.enrol("staff", clips[:-2], kind="staff")
            events = bank.call("called", np.concatenate([opening, _talk(other, _TAKEOVER_SAMPLES)]))
            bank.erase("called", "staff")
            after = [event for event in events if event.audio_seconds > change_seconds]
            if not any(map(_is_match, events[: -len(after)][-1:])):
                continue
            if is_staff:
                kept = all(map(_is_match, after))
                tally.count("calls: the match outlasts known staff", each.id, happened=kept)
            else:
                end_seconds = change_seconds + _WITHDRAWN_WITHIN_SECONDS
                kept = all(
                    _is_match(event) for event in after if event.audio_seconds <= end_seconds
                )
                tally.count("calls: a takeover is noticed within 6 s", each.id, happened=not kept)


ATTACKS: Sequence[Attack] = (_owners, _interruptions)
