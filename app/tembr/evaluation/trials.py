"""Every probe against every enrolled speaker of its own group."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tembr.core.metrics import REFUSED, Ranking
from tembr.core.types import Floats, Mask
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.evaluation.rates import Rate, resamplings, with_interval
from tembr.manifest import Clip

Prints = Mapping[Clip, Voiceprint]


def labels(clips: Sequence[Clip], field: str) -> NDArray[np.str_]:
    return np.array([getattr(clip, field) for clip in clips], np.str_)


@dataclass(frozen=True)
class Trials:
    """The matrices are (probes, speakers)."""

    probes: list[Clip]
    speakers: list[Clip]  # one clip of each, for its labels
    scores: Floats  # REFUSED where either side was refused
    probe_seconds: Floats  # zero for a refused probe
    ready: Mask  # (speakers,)

    def sharing(self, field: str) -> Mask:
        return np.asarray(labels(self.probes, field)[:, None] == labels(self.speakers, field))

    @cached_property
    def is_target(self) -> Mask:
        return self.sharing("speaker")

    @cached_property
    def counted(self) -> Mask:
        return self.sharing("group") | self.is_target

    @cached_property
    def is_impostor(self) -> Mask:
        return self.counted & ~self.is_target

    def ranking(self, chosen: Mask) -> Ranking:
        return Ranking(self.scores[chosen], self.is_target[chosen])

    def equal_error_rate(self, chosen: Mask) -> Rate | None:
        targets = int((chosen & self.is_target).sum())
        if not targets or not (chosen & self.is_impostor).any():
            return None
        ranking, (rows, columns) = self.ranking(chosen), np.nonzero(chosen)
        names, owner = np.unique(
            labels([*self.probes, *self.speakers], "speaker"), return_inverse=True
        )
        talker, claimed = owner[rows], owner[len(self.probes) + columns]
        own = talker == claimed
        draws = (
            draw[talker] * np.where(own, 1.0, draw[claimed]) for draw in resamplings(len(names))
        )
        # A draw of few speakers may lack one kind of trial, and then it has no equal error rate.
        resampled = [
            ranking.equal_error_rate(weights)
            for weights in draws
            if weights[own].any() and weights[~own].any()
        ]
        return with_interval(ranking.equal_error_rate(), np.array(resampled), targets)


def scored(
    probes: Sequence[Clip],
    probe_prints: Prints,
    speakers: Mapping[Clip, Voiceprint | None],
    score: Callable[[list[Voiceprint], list[Voiceprint]], Floats],
) -> Trials:
    """`speakers` holds None for a refused enrolment."""
    heard, enrolled = [probe_prints.get(clip) for clip in probes], list(speakers.values())
    scores = np.full((len(heard), len(enrolled)), REFUSED)
    if any(heard) and any(enrolled):
        block = np.ix_(*([each is not None for each in side] for side in (heard, enrolled)))
        scores[block] = score(list(filter(None, heard)), list(filter(None, enrolled)))
    seconds = np.array([each.speech_seconds if each else 0.0 for each in heard])
    ready = np.array([each is not None and each.ready for each in enrolled], bool)
    return Trials(list(probes), list(speakers), scores, seconds, ready)
