"""What both gender methods do with labelled clips: choose them, and calibrate on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize

from tembr.audio.clip_reader import ClipReader
from tembr.audio.conditions import CONDITIONS, Treatment
from tembr.core.errors import TembrError
from tembr.core.types import Floats, Mask
from tembr.manifest import Clip

_CONDITIONS = ("clean", "phone", "noisy", "one-second", "both-room", "both-whisper")


def labelled(clips: Sequence[Clip]) -> list[Clip]:
    kept = [clip for clip in clips if clip.gender]
    for gender in ("male", "female"):
        if len({clip.speaker for clip in kept if clip.gender == gender}) < 2:
            detail = "Gender needs a `gender` column with two or more male and female speakers."
            raise TembrError("invalid_manifest", detail)
    return kept


def treatments_for(clip_reader: ClipReader) -> list[Treatment]:
    """Those that gender is fitted in, clean first."""
    wanted = (CONDITIONS[name].probe for name in _CONDITIONS)
    return [each for each in wanted if not each.lacks(clip_reader.noises)]


def balance(is_female: Mask) -> Floats:
    return np.asarray(0.5 / np.where(is_female, is_female.sum(), (~is_female).sum()))


def fit_confidence(terms: Floats, is_female: Mask) -> Floats:
    """Logistic regression through zero, so that the confidence never overturns the decision."""
    scale, size = np.abs(terms[:, 0]).mean() + 1e-12, terms.shape[1]
    signed, weights = terms / scale * np.where(is_female, 1, -1)[:, None], balance(is_female)
    found = minimize(
        lambda w: weights @ np.logaddexp(0, -signed @ w) + 1e-5 * w @ w,
        np.ones(size),
        bounds=[(1e-3, None)] + [(0, None)] * (size - 1),
    )
    return np.asarray(found.x / scale)


def measured(
    evidence: Floats, is_female: Mask, source: str, treatments: Sequence[Treatment]
) -> dict[str, Any]:
    return {
        "on": f"{source}: {', '.join(each.name for each in treatments)}",
        "male_error": round(float(np.mean(evidence[~is_female] >= 0)), 4),
        "female_error": round(float(np.mean(evidence[is_female] <= 0)), 4),
    }
