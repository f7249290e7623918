"""The conditions that calibration and evaluation put a manifest's clips through."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from tembr.audio import codecs, degrade, effects, resynthesis
from tembr.core.errors import TembrError
from tembr.core.types import Decibels, Samples, Seconds


@dataclass(frozen=True)
class Surroundings:
    """What a treatment may draw on for one clip."""

    rng: np.random.Generator
    noises: Sequence[Samples]

    def with_noise(self, samples: Samples, snr_db: Decibels) -> Samples:
        noise = degrade.piece_of(degrade.one_of(self.noises, self.rng), len(samples), self.rng)
        return degrade.add_noise(samples, noise, snr_db=snr_db)


@dataclass(frozen=True)
class Treatment:
    """What is done to a clip before it is heard."""

    name: str
    apply: Callable[[Samples, Surroundings], Samples] = lambda samples, _: samples
    first_seconds: Seconds | None = None
    needs_noise: bool = False
    needs_program: str | None = None

    def lacks(self, noises: Sequence[Samples]) -> str | None:
        if self.needs_noise and not noises:
            return "--noise"
        if self.needs_program and not shutil.which(self.needs_program):
            return f"the program `{self.needs_program}`"
        return None


@cache
def _room() -> Samples:
    """Everyone speaks in this one room, far from the microphone."""
    return degrade.synthetic_room(np.random.default_rng(0), rt60_seconds=0.6, direct_db=-6)


def _plain(name: str, change: Callable[[Samples], Samples]) -> Treatment:
    return Treatment(name, lambda samples, _: change(samples))


CLEAN = Treatment("clean")
PHONE = _plain("phone", degrade.telephone)
NOISY = Treatment("noisy", lambda x, around: around.with_noise(x, 10), needs_noise=True)
SHORT = Treatment("short", first_seconds=2)
ONE_SECOND = Treatment("one-second", first_seconds=1)
# What a deployment's equipment does to all of its recordings.
_SHARED = (
    _plain("room", lambda x: degrade.reverberated(x, _room())),
    Treatment(
        "suppressor",
        lambda x, around: resynthesis.suppressed(around.with_noise(x, 10)),
        needs_noise=True,
    ),
    _plain("clipping", degrade.clipped),
    Treatment("packet-loss", lambda x, around: degrade.with_lost_packets(x, around.rng)),
    Treatment("whisper", lambda x, around: resynthesis.whispered(x, around.rng)),
    _plain("gsm", codecs.gsm),
    Treatment("amr", lambda x, _: codecs.amr(x), needs_program="sox"),
    _plain("opus", codecs.opus),
)
# Neither training nor calibration may use these. They show what audio that Tembr never met does.
_HELD_OUT = (
    _plain("mp3", codecs.mp3),
    _plain("echo", effects.echoed),
    _plain("compressor", effects.compressed),
    _plain("hum", effects.with_hum),
    _plain("five-bits", effects.in_five_bits),
    _plain("detuned", effects.detuned),
    _plain("aliased", effects.aliased),
)
# No calibration uses these either, but decoys and landmarks are made by changing the speed.
_WRONG_SPEED = (
    _plain("half-speed", lambda x: degrade.played_at(x, 0.5)),
    _plain("fast", lambda x: degrade.played_at(x, 1.4)),
)


@dataclass(frozen=True)
class Condition:
    name: str
    enrolment: Treatment
    probe: Treatment
    most_enrolment_clips: int | None = None
    kind: Literal["everyday", "shared", "held out", "wrong speed"] = "everyday"

    def lacks(self, noises: Sequence[Samples]) -> str | None:
        return self.enrolment.lacks(noises) or self.probe.lacks(noises)


CONDITIONS = {
    condition.name: condition
    for condition in (
        *(Condition(each.name, CLEAN, each) for each in (CLEAN, PHONE, NOISY, SHORT, ONE_SECOND)),
        *(Condition(f"{each.name}-enrolment", each, CLEAN) for each in (PHONE, NOISY)),
        Condition("one-clip-enrolment", CLEAN, CLEAN, most_enrolment_clips=1),
        *(Condition(f"both-{each.name}", each, each) for each in (PHONE, NOISY)),
        *(Condition(f"both-{each.name}", each, each, kind="shared") for each in _SHARED),
        *(Condition(f"both-{each.name}", each, each, kind="held out") for each in _HELD_OUT),
        *(Condition(f"both-{each.name}", each, each, kind="wrong speed") for each in _WRONG_SPEED),
    )
}
_USUAL = ("clean", "phone", "noisy", "short", "both-phone", "both-noisy")


def conditions_named(names: Sequence[str], noises: Sequence[Samples]) -> list[Condition]:
    """No names mean the usual ones, and `all` every one, as far as they can be made here."""
    if not names or "all" in names:
        wanted = CONDITIONS if names else _USUAL
        return [CONDITIONS[name] for name in wanted if not CONDITIONS[name].lacks(noises)]
    for name in names:
        if name not in CONDITIONS:
            detail = f"There is no condition {name!r}. There are: {', '.join(CONDITIONS)}."
            raise TembrError("invalid_request", detail)
        if lacking := CONDITIONS[name].lacks(noises):
            raise TembrError("invalid_request", f"The condition {name} needs {lacking}.")
    return [CONDITIONS[name] for name in dict.fromkeys(names)]


def treatments_of(conditions: Sequence[Condition]) -> list[Treatment]:
    return list(dict.fromkeys(side for each in conditions for side in (each.enrolment, each.probe)))
