"""Refits the thresholds from how the enrolled speakers score against each other.

A refit never lowers a threshold. One enrolment's recordings share a day and a device, so they can
show that strangers pass more often than the calibration expects, but not that a later call is safe.
"""

import random
from dataclasses import asdict, dataclass

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.model_file import ModelFile
from tembr.core.types import Floats
from tembr.core.voiceprint.calibration import (
    REFIT_SOURCE,
    Calibration,
    ImpostorQuantiles,
    finest_rate,
    speakers_needed,
    unrefitted,
)
from tembr.core.voiceprint.gallery_witness import SAMPLE_SPEAKERS, GallerySample
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.same_voice import voice_numbers
from tembr.core.voiceprint.unfamiliar import threshold_rises
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.store.database import LONG_WAIT_SECONDS
from tembr.store.reader import CUSTOMERS, SpeakerFilter
from tembr.store.store import Store

MOST_SPEAKERS = 5000
_BATCH_SPEAKERS = 200


@dataclass(frozen=True)
class Thresholds:
    """Before any rise for unfamiliar audio."""

    score: float  # of `/verify`
    search_score: float  # of `/identify` among all the customers
    finest_rate: float
    impostors_passed: float | None  # among the enrolled speakers, if they were scored


@dataclass(frozen=True)
class Refit:
    """A change that is worked out, and not yet made."""

    before: Thresholds
    after: Thresholds
    speakers: int
    stored: ModelFile
    changed: ModelFile

    def apply(self, store: Store) -> None:
        model = VoiceprintModel(self.changed)
        with store.writing(LONG_WAIT_SECONDS) as writer:
            if writer.state.model_fingerprint != self.stored.fingerprint:
                detail = "The model changed meanwhile. Run this again."
                raise TembrError("storage_unavailable", detail)
            writer.set_model(model)


def _stored_model(store: Store) -> ModelFile:
    with store.reading(LONG_WAIT_SECONDS) as reader:
        if file := reader.model_file():
            return file
    raise TembrError("invalid_model", "The database has no model yet. Start `tembr serve` on it.")


def _sample(store: Store, graph_id: str) -> tuple[list[Voiceprint], list[Voiceprint]]:
    """Each sampled customer's voiceprint, and one of their recordings to stand for a call."""
    rng, customers = random.Random(0), SpeakerFilter(kind="customer", graph_ids=[graph_id])
    names = [speaker.id for page in store.pages(customers) for speaker in page]
    names = rng.sample(names, min(len(names), MOST_SPEAKERS))
    enrolled, probes = [], []
    for start in range(0, len(names), _BATCH_SPEAKERS):
        with store.reading() as reader:
            speakers = reader.with_ids(names[start : start + _BATCH_SPEAKERS])
            speakers = [speaker for speaker in speakers if speaker.graph_id == graph_id]
            enrolled += [speaker.voiceprint for speaker in speakers]
            for own in reader.recordings_of(speakers):
                heard = [each for each in own if graph_id in each.voiceprints]
                probes.append(rng.choice(heard).voiceprints[graph_id])
    return enrolled, probes


def _impostor_margins(store: Store, model: VoiceprintModel) -> Floats:
    """(voices, voices − 1): each score, less the rise that the service would give its threshold."""
    calibration = model.calibration
    enrolled, probes = map(model.normalised, _sample(store, model.graph_id))
    # Ids that share a voice are no impostors to each other.
    voices = voice_numbers(calibration, enrolled).sure
    distinct = np.sort(np.unique(voices, return_index=True)[1])
    enrolled, probes = enrolled[distinct], probes[distinct]
    findings = GallerySample.of(calibration, enrolled[:SAMPLE_SPEAKERS]).findings(
        calibration, probes, enrolled
    )
    margins = calibration.scorer.scores(probes, enrolled)
    margins -= threshold_rises(calibration, probes, enrolled, findings)
    return margins[~np.eye(len(enrolled), dtype=bool)].reshape(
        len(enrolled), -1 if len(enrolled) else 0
    )


def _thresholds(
    store: Store, file: ModelFile, false_accept_rate: float, margins: Floats | None
) -> Thresholds:
    with store.reading(LONG_WAIT_SECONDS) as reader:
        customers = max(reader.count(CUSTOMERS), 1)
    impostors = Calibration.from_file(file).impostors
    score, search_score = (impostors.threshold(false_accept_rate, n).score for n in (1, customers))
    passed = None if margins is None else float(np.mean(margins >= score))
    return Thresholds(score, search_score, impostors.finest_rate, passed)


def refit(store: Store, false_accept_rate: float) -> Refit:
    """It starts from the calibration as it was before any refit."""
    stored = _stored_model(store)
    model = VoiceprintModel(unrefitted(stored))
    margins = _impostor_margins(store, model)
    pairs = margins.size // 2
    if not pairs or finest_rate(pairs) > false_accept_rate:
        raise TembrError(
            "unsupported_rate",
            f"Showing a false-accept rate of {false_accept_rate:g} takes "
            f"{speakers_needed(false_accept_rate)} enrolled speakers with different voices, "
            f"and there are {len(margins)}.",
        )
    own = ImpostorQuantiles.fit([margins.ravel()], pairs)
    header = model.file.header
    measured = {
        "on": REFIT_SOURCE,
        "speakers": len(margins),
        "finest_false_accept_rate": own.finest_rate,
    }
    changes = {
        "tail": asdict(own.at_least(model.calibration.impostors)),
        "measured": measured,
        "refitted_from": model.file.fingerprint,
        "before_refit": {"tail": header["tail"], "measured": header["measured"]},
    }
    changed = model.file.changed(changes, {})
    before, after = (
        _thresholds(store, each, false_accept_rate, margins) for each in (stored, changed)
    )
    return Refit(before, after, len(margins), stored, changed)


def undone(store: Store, false_accept_rate: float) -> Refit:
    stored = _stored_model(store)
    if (original := unrefitted(stored)) is stored:
        raise TembrError(
            "invalid_request",
            "The database holds no refit that can be undone. For one made by 0.1.0, start the "
            "service once with --model naming the file that it was made from.",
        )
    Calibration.from_file(original).impostors.require(false_accept_rate)
    before, after = (
        _thresholds(store, each, false_accept_rate, None) for each in (stored, original)
    )
    return Refit(before, after, 0, stored, original)
