"""Each gender's error by each method, what each part of the fusion adds, and the confidence."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from tembr.core.gender.model import Evidence, FusedModel, decision_value
from tembr.core.types import Mask
from tembr.evaluation.figures import GenderErrors, GenderFigures, SureAnswers
from tembr.evaluation.rates import rate
from tembr.evaluation.trials import labels
from tembr.manifest import Clip

_SURE, _VERY_SURE = 0.9, 0.99


def gender_summary(
    model: FusedModel, clips: Sequence[Clip], heard: Mapping[Clip, Evidence]
) -> GenderFigures:
    """A clip that is not in `heard` is `unknown`, which is an error."""
    evidence = [heard.get(clip) for clip in clips]
    genders, groups, talkers = (labels(clips, field) for field in ("gender", "group", "speaker"))
    in_group = {str(group): groups == group for group in np.unique(groups)}
    parts, arrays = model.file.header["parts"], model.file.arrays
    fusions = {
        "fused": arrays["fusion"],
        **dict(zip(parts, np.eye(len(parts), len(parts) + 1), strict=True)),
        **{f"without {p}": row for p, row in zip(parts, arrays["fusion_without"], strict=True)},
    }
    sign = np.where(genders == "female", 1, -1)
    wrong = {
        name: sign * [decision_value(each.parts, fusion) if each else 0 for each in evidence] <= 0
        for name, fusion in fusions.items()
    }
    fused = np.array([model.verdict(each).confidence if each else 0.5 for each in evidence])
    codes = np.array([model.codes_verdict(e.cues).confidence if e else 0.5 for e in evidence])

    def errors_of(missed: Mask, chosen: Mask) -> GenderErrors:
        men, women = chosen & (genders == "male"), chosen & (genders == "female")
        return GenderErrors(rate(missed[men], talkers[men]), rate(missed[women], talkers[women]))

    def sure_answers(missed: Mask, sure: Mask, chosen: Mask) -> SureAnswers:
        right = rate(~missed[sure & chosen], talkers[sure & chosen])
        return SureAnswers(round(float(sure[chosen].mean()), 4), right)

    very_sure = fused >= _VERY_SURE
    return GenderFigures(
        errors={
            name: {group: errors_of(missed, own) for group, own in in_group.items()}
            for name, missed in wrong.items()
        },
        mean_confidence=round(float(fused.mean()), 4),
        share_right=round(float(1 - wrong["fused"].mean()), 4),
        sure_answers={
            name: {
                group: sure_answers(wrong[name], confidence > _SURE, own)
                for group, own in in_group.items()
            }
            for name, confidence in (("fused", fused), ("codes", codes))
        },
        error_when_99_percent_sure=rate(wrong["fused"][very_sure], talkers[very_sure]),
        fused_errors_by_speaker=dict(Counter(talkers[wrong["fused"]].tolist()).most_common()),
    )
