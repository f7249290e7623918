"""The service's whole rule on a calibration's trials: the threshold, with every rise."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tembr.core.metrics import Ranking
from tembr.core.types import Mask
from tembr.core.voiceprint.calibration import Calibration
from tembr.core.voiceprint.gallery_witness import NO_EXCESS, gallery_findings
from tembr.core.voiceprint.unfamiliar import threshold_rises
from tembr.training.voiceprint.calibration_trials import CalibrationTrials

# A few speakers give a noisy worst condition, so it has a limited say.
_STRICTER_BY = np.arange(0, 0.51, 0.05)


class JudgedTrials:
    """One condition, with each group as a deployment."""

    def __init__(self, trials: CalibrationTrials, calibration: Calibration, rate: float) -> None:
        self._trials, self._rate = trials, rate
        self._counted = trials.is_target | trials.is_impostor
        self._scores = trials.scores(calibration.scorer.likelihood_ratio)
        self._threshold = calibration.impostors.threshold(rate, 1).score
        self._findings = gallery_findings(
            calibration, trials.probes, trials.speakers, self._counted
        )
        # The impostors' trials in which the gallery has a finding.
        self.witnessed = trials.is_impostor & (self._findings.top > NO_EXCESS)

    def _passed(self, calibration: Calibration) -> Mask:
        trials = self._trials
        rises = threshold_rises(calibration, trials.probes, trials.speakers, self._findings)
        return np.asarray(self._scores >= self._threshold + rises)

    def usual_excess(self) -> float:
        """With which the gallery, if it alone set the threshold, would hold the rate."""
        margins = (self._scores - self._findings.top)[self.witnessed]
        return self._threshold - float(np.quantile(margins, 1 - self._rate))

    def holds_the_rate(self, calibration: Calibration) -> bool:
        return bool(self._passed(calibration)[self.witnessed].mean() <= self._rate)

    def figures(self, calibration: Calibration) -> dict[str, float]:
        trials, passed = self._trials, self._passed(calibration)
        ranking = Ranking(self._scores[self._counted], trials.is_target[self._counted])
        return {
            "eer": round(ranking.equal_error_rate(), 4),
            "cllr": round(ranking.cllr()[0], 3),
            "verify_false_reject": round(float(np.mean(~passed[trials.is_target])), 4),
            "verify_false_accept": round(float(np.mean(passed[trials.is_impostor])), 4),
        }


def with_usual_excess(calibration: Calibration, conditions: Iterable[JudgedTrials]) -> Calibration:
    """The conditions' mean, or the first stricter step that holds the rate in all of them."""
    witnessed = [each for each in conditions if each.witnessed.any()]
    if not witnessed:
        return calibration
    for usual in np.mean([each.usual_excess() for each in witnessed]) - _STRICTER_BY:
        calibration = replace(calibration, usual_gallery_excess=round(float(usual), 4))
        if all(each.holds_the_rate(calibration) for each in witnessed):
            break
    return calibration
