"""Each gender's error by each method, and what each part of the fusion adds."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from tembr.core.gender.model import PARTS, FusedModel
from tembr.core.types import Floats, Mask, Seconds
from tembr.evaluation.figures import GenderErrors, GenderFigures
from tembr.evaluation.rates import rate
from tembr.evaluation.trials import labels
from tembr.manifest import Clip

_SURE = 0.99


def gender_summary(
    model: FusedModel, clips: Sequence[Clip], heard: Mapping[Clip, tuple[Floats, Seconds]]
) -> GenderFigures:
    """A clip that is not in `heard` is `unknown`, which is an error."""
    evidence = np.array(
        [heard[clip][0] if clip in heard else np.zeros(len(PARTS)) for clip in clips]
    )
    genders, groups, talkers = (labels(clips, field) for field in ("gender", "group", "speaker"))
    sign = np.where(genders == "female", 1, -1) * np.array([clip in heard for clip in clips])
    fusions = {
        "fused": model.file.arrays["fusion"],
        **dict(zip(PARTS, np.eye(len(PARTS), len(PARTS) + 1), strict=True)),
        **{
            f"without {part}": row
            for part, row in zip(PARTS, model.file.arrays["fusion_without"], strict=True)
        },
    }
    wrong = {
        name: sign * (evidence @ fusion[:-1] + fusion[-1]) <= 0 for name, fusion in fusions.items()
    }
    confidence = np.array(
        [model.verdict(*heard[clip]).confidence if clip in heard else 0.5 for clip in clips]
    )

    def errors_of(missed: Mask, chosen: Mask) -> GenderErrors:
        men, women = chosen & (genders == "male"), chosen & (genders == "female")
        return GenderErrors(rate(missed[men], talkers[men]), rate(missed[women], talkers[women]))

    errors = {
        name: {str(group): errors_of(missed, groups == group) for group in np.unique(groups)}
        for name, missed in wrong.items()
    }
    sure = confidence >= _SURE
    return GenderFigures(
        errors=errors,
        mean_confidence=round(float(confidence.mean()), 4),
        share_right=round(float(1 - wrong["fused"].mean()), 4),
        error_when_99_percent_sure=rate(wrong["fused"][sure], talkers[sure]),
        fused_errors_by_speaker=dict(Counter(talkers[wrong["fused"]].tolist()).most_common()),
    )
