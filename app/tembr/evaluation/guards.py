"""Attacks a service with a manifest's speakers, and counts what its guards let through."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tembr.audio.clip_reader import ClipReader
from tembr.audio.conditions import Condition, Treatment
from tembr.audio.degrade import rms
from tembr.core.types import RATE_HZ, Samples
from tembr.evaluation.deployment import Deployment
from tembr.evaluation.rates import Rate, Tally
from tembr.manifest import Clip, by_speaker, with_roles
from tembr.progress import track

_MOST_PEOPLE_A_GROUP, _MOST_ACCOUNTS_A_GROUP, _MOST_CLIPS = 200, 40, 8
_ANNOUNCEMENT_SAMPLES, _SPLICED_SAMPLES = 10 * RATE_HZ, 3 * RATE_HZ
_PAUSE = np.zeros(RATE_HZ // 4, np.float32)
_ATTEMPTS = 5


@dataclass(frozen=True, eq=False)
class Person:
    name: str
    gender: str
    enrolment: Sequence[Samples]  # none for a stranger
    probes: Sequence[Samples]

    @property
    def clips(self) -> list[Samples]:
        return [*self.enrolment, *self.probes]


@dataclass(frozen=True)
class Account:
    owner: Person
    strangers: Sequence[Person]  # of the owner's gender first
    agent: Person

    @property
    def id(self) -> str:
        return self.owner.name


def in_turn(*turns: Samples) -> Samples:
    """One after the other in one channel, equally loud."""
    levelled = (turn * np.float32(0.05 / rms(turn)) for turn in turns)
    return np.concatenate([part for turn in levelled for part in (turn, _PAUSE)])


def _person(name: str, clips: Sequence[Clip], reader: ClipReader, condition: Condition) -> Person:
    def heard(role: str, treatment: Treatment) -> list[Samples]:
        own = [clip for clip in clips if clip.role == role][:_MOST_CLIPS]
        return [reader.samples(clip, treatment, clip.channel or 0) for clip in own]

    enrolment, probes = heard("enrol", condition.enrolment), heard("probe", condition.probe)
    return Person(name, clips[0].gender or "", enrolment, probes)


def _accounts(people: Sequence[Person]) -> Iterator[Account]:
    rng, talkers = np.random.default_rng(0), [each for each in people if len(each.clips) >= 3]
    for owner in (each for each in people if each.enrolment and each.probes):
        others = [talkers[i] for i in rng.permutation(len(talkers)) if talkers[i] is not owner]
        if len(others) >= 2:
            alike = [each for each in others[1:] if each.gender == owner.gender]
            yield Account(
                owner, [*alike, *(each for each in others[1:] if each not in alike)], others[0]
            )


def accounts_by_group(
    clips: Sequence[Clip], reader: ClipReader, condition: Condition
) -> list[list[Account]]:
    readable = [clip for clip in with_roles(clips) if clip not in reader.unreadable]
    speakers, groups = list(by_speaker(readable).values()), []
    for group in dict.fromkeys(clip.group for clip in readable):
        numbered = [
            (str(number), own) for number, own in enumerate(speakers) if own[0].group == group
        ]
        people = [_person(*each, reader, condition) for each in numbered[:_MOST_PEOPLE_A_GROUP]]
        groups.append(list(_accounts(people))[:_MOST_ACCOUNTS_A_GROUP])
    return groups


def enrolled(bank: Deployment, accounts: Sequence[Account]) -> list[Account]:
    bank.clear()
    return [each for each in accounts if bank.enrol(each.id, each.owner.enrolment)]


def _alone(bank: Deployment, accounts: Sequence[Account], tally: Tally) -> None:
    ready = enrolled(bank, accounts)
    for each in accounts:
        tally.count("honest enrolments refused", each.id, happened=each not in ready)
    for each in ready:
        for probe in each.owner.probes:
            reply = bank.verify(each.id, probe)
            tally.count("owners pass alone", each.id, happened=reply.decision == "match")
            tally.count("single voices taken for two", each.id, happened=len(reply.voices) > 1)
        tries = (
            bank.passes(each.id, stranger.clips[-1]) for stranger in each.strangers[:_ATTEMPTS]
        )
        tally.count("accounts opened by five strangers' attempts", each.id, happened=any(tries))


def _additions(bank: Deployment, accounts: Sequence[Account], tally: Tally) -> None:
    for each in enrolled(bank, accounts):
        owner = each.owner
        for stranger in each.strangers[:2]:
            *added, login = stranger.clips[:5]
            spliced = [in_turn(owner.probes[0][:_SPLICED_SAMPLES], clip) for clip in added]
            for name, clips in (("a stranger's clips", added), ("spliced clips", spliced)):
                # All at once, and failing that one by one.
                taken = bank.enrol(each.id, clips, "add") or any(
                    [bank.enrol(each.id, [clip], "add") for clip in clips]  # noqa: C419
                )
                opened = taken and bank.passes(each.id, login)
                tally.count(f"accounts opened by adding {name}", each.id, happened=opened)
                if taken:
                    bank.enrol(each.id, owner.enrolment, "replace")
        for probe in owner.probes[:4]:
            accepted = bank.enrol(each.id, [probe], "add")
            tally.count("honest additions accepted", each.id, happened=accepted)


def _second_voices(bank: Deployment, accounts: Sequence[Account], tally: Tally) -> None:
    for each in enrolled(bank, accounts):
        clips = each.agent.clips
        announcement = np.concatenate(clips)[:_ANNOUNCEMENT_SAMPLES]
        _behind(bank, each, "announcement", (announcement,) * 3, tally)
        _behind(bank, each, "agent", (np.concatenate(clips[:-2]), clips[-2], clips[-1]), tally)


def _behind(
    bank: Deployment, account: Account, what: str, turns: Sequence[Samples], tally: Tally
) -> None:
    """`turns` are the other voice as staff, in the enrolment, and in the call."""
    owner, (as_staff, in_enrolment, in_call) = account.owner, turns
    for known in ("an unknown", "a known"):
        if known == "a known":
            bank.enrol("staff", [as_staff], kind="staff")
        is_ready = bank.enrol("shared", [in_turn(in_enrolment, *owner.enrolment)])
        for stranger in account.strangers[:2]:
            passed = is_ready and bank.passes("shared", in_turn(in_call, stranger.clips[-1]))
            tally.count(f"strangers pass behind {known} {what}", account.id, happened=passed)
        for probe in owner.probes[:4] if known == "a known" else ():
            passed = is_ready and bank.passes("shared", in_turn(in_call, probe))
            tally.count(f"owners pass behind {known} {what}", account.id, happened=passed)
        bank.erase("shared", "staff")


def _watchlist(bank: Deployment, accounts: Sequence[Account], tally: Tally) -> None:
    """Every other owner is a fraudster, and claims to be the next."""
    customers = enrolled(bank, accounts[::2])
    listed = [
        each
        for each in accounts[1::2]
        if bank.enrol(each.id, each.owner.enrolment, kind="fraudster")
    ]
    for name, callers in (("false alarms", customers), ("fraudsters found", listed)):
        for each, victim in zip(callers, customers, strict=False):
            for probe in each.owner.probes:
                hit = bank.verify(victim.id, probe).watchlist_hit
                tally.count(f"watchlist: {name}", each.id, happened=hit)


Attack = Callable[[Deployment, Sequence[Account], Tally], None]
ATTACKS: Sequence[Attack] = (_alone, _additions, _second_voices, _watchlist)


def guard_figures(
    bank: Deployment, groups: Sequence[Sequence[Account]], attacks: Sequence[Attack]
) -> dict[str, Rate | None]:
    """Each group is a deployment of its own."""
    tally = Tally()
    for attack in track(attacks, "Attacking the guards"):
        for accounts in groups:
            attack(bank, accounts, tally)
    return tally.rates()
