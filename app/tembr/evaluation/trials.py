"""Every probe against every enrolled speaker of its own group."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tembr.core.metrics import REFUSED, Ranking
from tembr.core.types import Floats, Mask
from tembr.core.voiceprint.gallery_witness import gallery_findings
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.unfamiliar import threshold_rises
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.evaluation.rates import Rate, resamplings, with_interval
from tembr.manifest import Clip

Prints = Mapping[Clip, Voiceprint]
Enrolments = Mapping[Clip, Voiceprint | None]  # by one clip of each speaker; None if refused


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
    rises: Floats  # of the thresholds, for unfamiliar audio
    rises_alone: Floats  # the same, if each speaker were the only one enrolled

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
    speakers: Enrolments,
    score: Callable[[list[Voiceprint], list[Voiceprint]], Floats],
) -> Trials:
    heard, enrolled = [probe_prints.get(clip) for clip in probes], list(speakers.values())
    scores = np.full((len(heard), len(enrolled)), REFUSED)
    if any(heard) and any(enrolled):
        block = np.ix_(*([each is not None for each in side] for side in (heard, enrolled)))
        scores[block] = score(list(filter(None, heard)), list(filter(None, enrolled)))
    seconds = np.array([each.speech_seconds if each else 0.0 for each in heard])
    ready = np.array([each is not None and each.ready for each in enrolled], bool)
    no_rises = np.zeros(scores.shape)
    return Trials(list(probes), list(speakers), scores, seconds, ready, no_rises, no_rises)


def with_threshold_rises(
    trials: Trials, model: VoiceprintModel, probe_prints: Prints, speakers: Enrolments
) -> Trials:
    """Each group is a deployment of its own."""
    rows = [row for row, clip in enumerate(trials.probes) if clip in probe_prints]
    columns = [column for column, each in enumerate(speakers.values()) if each]
    probes = model.normalised([probe_prints[trials.probes[row]] for row in rows])
    enrolled = model.normalised(list(filter(None, speakers.values())))
    block = np.ix_(rows, columns)
    galleries = trials.sharing("group")[block] & trials.ready[columns]
    rises, rises_alone = np.zeros((2, *trials.scores.shape))
    findings = gallery_findings(model.calibration, probes, enrolled, galleries)
    rises[block] = threshold_rises(model.calibration, probes, enrolled, findings)
    rises_alone[block] = threshold_rises(model.calibration, probes, enrolled)
    return replace(trials, rises=rises, rises_alone=rises_alone)
