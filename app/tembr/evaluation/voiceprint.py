"""How well voiceprints tell speakers apart, and what the service would decide."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tembr.core.metrics import REFUSED
from tembr.core.types import Mask
from tembr.core.voiceprint.calibration import ImpostorQuantiles
from tembr.core.voiceprint.gallery_witness import gallery_findings
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.other_voice import other_voice
from tembr.core.voiceprint.unfamiliar import threshold_rises
from tembr.core.voiceprint.verdict import Candidate, Evidence, verdict
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.evaluation.figures import (
    DecisionRates,
    OtherVoiceFigures,
    SpeakerErrors,
    VoiceprintFigures,
)
from tembr.evaluation.rates import Rate, rate
from tembr.evaluation.trials import Prints, Trials, labels
from tembr.manifest import Clip, by_speaker

_GALLERY_SIZES = (10, 100, 1000)
_GALLERY_DRAWS = 10


def enrolled(
    model: VoiceprintModel, clips: Sequence[Clip], prints: Prints, most_clips: int | None
) -> dict[Clip, Voiceprint | None]:
    """All or nothing, as in the service."""
    speakers: dict[Clip, Voiceprint | None] = {}
    for own in (own[:most_clips] for own in by_speaker(clips).values()):
        heard = [prints[clip] for clip in own if clip in prints]
        accepted = len(heard) == len(own) and other_voice(model, heard) is None
        speakers[own[0]] = Voiceprint.joined(heard) if accepted else None
    return speakers


@dataclass(frozen=True)
class Decisions:
    """What `/verify` and `/identify` answer at one false-accept rate."""

    trials: Trials
    verified: Mask  # (probes, speakers)
    best_is_right: Mask  # (probes,)
    matched: Mask  # (probes,)
    rightly_matched: Mask  # (probes,)

    @classmethod
    def at(
        cls, trials: Trials, impostors: ImpostorQuantiles, false_accept_rate: float
    ) -> "Decisions":
        names, ready = labels(trials.speakers, "speaker").tolist(), trials.ready.tolist()
        verified = np.zeros(trials.scores.shape, bool)
        best_is_right, matched, rightly = np.zeros((3, len(trials.probes)), bool)
        of_one = impostors.threshold(false_accept_rate, 1)
        for row, probe in enumerate(trials.probes):
            columns, seconds = np.flatnonzero(trials.counted[row]), trials.probe_seconds[row]
            scores, rises = trials.scores[row].tolist(), trials.rises[row].tolist()
            ranked = sorted(columns.tolist(), key=lambda column: -scores[column])
            of_all = impostors.threshold(
                false_accept_rate, max(int(trials.ready[columns].sum()), 1)
            )
            for i in ranked:
                claimed = Candidate(names[i], scores[i], of_one.raised(rises[i]), ready[i])
                verified[row, i] = verdict(Evidence(seconds, [claimed])).matched is not None
            everyone = (
                Candidate(names[i], scores[i], of_all.raised(rises[i]), ready[i]) for i in ranked
            )
            if match := verdict(Evidence(seconds, everyone)).matched:
                matched[row], rightly[row] = True, match.speaker_id == probe.speaker
            if ranked and scores[ranked[0]] > REFUSED:
                best_is_right[row] = names[ranked[0]] == probe.speaker
        return cls(trials, verified, best_is_right, matched, rightly)

    def _of_trials(self, happened: Mask, chosen: Mask) -> Rate | None:
        return rate(happened[chosen], labels(self.trials.probes, "speaker")[np.nonzero(chosen)[0]])

    def rates(self, probes: Mask | None = None) -> DecisionRates:
        trials = self.trials
        chosen = np.ones(len(trials.probes), bool) if probes is None else probes
        talkers, known = labels(trials.probes, "speaker"), trials.is_target.any(axis=1)
        own, strangers = chosen & known, chosen & ~known & trials.counted.any(axis=1)
        impostors = trials.is_impostor & chosen[:, None]
        alike = trials.sharing("gender") & (labels(trials.speakers, "gender") != "")
        return DecisionRates(
            top_1=rate(self.best_is_right[own], talkers[own]),
            identify_right=rate(self.rightly_matched[own], talkers[own]),
            identify_wrong=rate((self.matched & ~self.rightly_matched)[own], talkers[own]),
            identify_strangers_matched=rate(self.matched[strangers], talkers[strangers]),
            verify_false_reject=self._of_trials(~self.verified, trials.is_target & chosen[:, None]),
            verify_false_accept=self._of_trials(self.verified, impostors),
            verify_false_accept_same_gender=self._of_trials(self.verified, impostors & alike),
            probes_refused=rate(trials.probe_seconds[chosen] == 0, talkers[chosen]),
        )

    def by_speaker(self) -> dict[str, SpeakerErrors]:
        """Each enrolled speaker's errors, the worst speaker first."""
        trials = self.trials
        counts = {
            speaker.speaker: SpeakerErrors(
                probes=int(own.sum()),
                top_1_errors=int((own & ~self.best_is_right).sum()),
                false_rejects=int((own & ~verified).sum()),
                impostors_accepted=int((impostors & verified).sum()),
            )
            for speaker, own, impostors, verified in zip(
                trials.speakers,
                trials.is_target.T,
                trials.is_impostor.T,
                self.verified.T,
                strict=True,
            )
        }
        return dict(sorted(counts.items(), key=lambda item: -item[1].total))


def summary(
    decisions: Decisions, alone: Decisions, enrolments_refused: int, growth: dict[int, Rate | None]
) -> VoiceprintFigures:
    trials = decisions.trials
    cllr, least = trials.ranking(trials.counted).cllr()
    groups, rates_alone = labels(trials.probes, "group"), alone.rates()
    accepted = (trials.scores > REFUSED).any(axis=0)
    return VoiceprintFigures(
        eer=trials.equal_error_rate(trials.counted),
        eer_of_accepted=trials.equal_error_rate(trials.counted & accepted),
        eer_by_group={
            str(group): trials.equal_error_rate(trials.counted & (groups == group)[:, None])
            for group in np.unique(groups)
        },
        by_group={str(group): decisions.rates(groups == group) for group in np.unique(groups)},
        verify_false_accept_alone=rates_alone.verify_false_accept,
        verify_false_reject_alone=rates_alone.verify_false_reject,
        cllr=round(cllr, 4),
        min_cllr=round(least, 4),
        target_trials=int(trials.is_target.sum()),
        other_trials=int(trials.is_impostor.sum()),
        speakers=decisions.by_speaker(),
        enrolments_refused=enrolments_refused,
        strangers_matched_by_gallery_size=growth,
        **vars(decisions.rates()),
    )


def other_voice_check(
    model: VoiceprintModel, clips: Sequence[Clip], prints: Prints
) -> OtherVoiceFigures:
    """Honest batches are an enrolment, alone or with one of its speaker's probes. Mixed ones
    have a probe of someone else in the group."""
    rng = np.random.default_rng(0)
    heard = [clip for clip in clips if clip in prints]
    honest, mixed = [], []
    for name, own in by_speaker([clip for clip in heard if clip.role == "enrol"]).items():
        batch = [prints[clip] for clip in own]
        probes = [clip for clip in heard if clip.role == "probe" and clip.group == own[0].group]
        for extra in [[], *([prints[clip]] for clip in probes if clip.speaker == name)]:
            honest.append((other_voice(model, batch + extra) is not None, name))
        others = [clip for clip in probes if clip.speaker != name]
        for index in rng.permutation(len(others))[:10]:
            mixed.append((other_voice(model, [*batch, prints[others[index]]]) is not None, name))
    refused, caught = (
        rate(np.array([row[0] for row in rows]), [row[1] for row in rows])
        for rows in (honest, mixed)
    )
    return OtherVoiceFigures(honest_batches_refused=refused, mixed_batches_caught=caught)


def gallery_growth(
    model: VoiceprintModel,
    fillers: Sequence[Voiceprint],
    strangers: Prints,
    false_accept_rate: float,
) -> dict[int, Rate | None]:
    """How often a stranger matches anyone, in random galleries of each size."""
    ready = [each for each in fillers if each.ready]
    if not ready or not strangers:
        return {}
    calibration, rng = model.calibration, np.random.default_rng(0)
    probes, everyone = model.normalised(list(strangers.values())), model.normalised(ready)
    talkers = np.tile(labels(list(strangers), "speaker"), _GALLERY_DRAWS)
    growth = {}
    for size in (size for size in _GALLERY_SIZES if size <= len(ready)):
        threshold, matched = calibration.impostors.threshold(false_accept_rate, size), []
        for _ in range(_GALLERY_DRAWS):
            gallery = everyone[rng.permutation(len(ready))[:size]]
            scores = calibration.scorer.exact(probes, gallery)
            findings = gallery_findings(calibration, probes, gallery, np.ones(scores.shape, bool))
            rises = threshold_rises(calibration, probes, gallery, findings)
            for probe, own, own_rises in zip(strangers.values(), scores, rises, strict=True):
                best = Candidate("", own.max(), threshold.raised(own_rises[own.argmax()]), True)
                matched.append(verdict(Evidence(probe.speech_seconds, [best])).matched is not None)
        growth[size] = rate(np.array(matched), talkers)
    return growth
