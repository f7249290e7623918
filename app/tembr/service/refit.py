"""Refits the thresholds from how the enrolled speakers score against each other."""

import random
from dataclasses import dataclass, replace

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.voiceprint.calibration import ImpostorQuantiles, finest_rate, speakers_needed
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.store.store import Store

MOST_SPEAKERS = 5000


@dataclass(frozen=True)
class Refit:
    speakers: int
    before: ImpostorQuantiles
    after: ImpostorQuantiles


def _sample(store: Store) -> tuple[list[Voiceprint], list[Voiceprint]]:
    """Each sampled speaker's voiceprint, and one of their recordings to stand for a call."""
    names = [speaker.id for page in store.pages() for speaker in page]
    rng = random.Random(0)
    enrolled, probes, digests = [], [], set[str]()
    for name in rng.sample(names, min(len(names), MOST_SPEAKERS)):
        with store.reading() as reader:
            speaker = reader.speaker(name)
            recordings = reader.recordings(speaker) if speaker else []
        # Ids that share a recording are one person, and no impostors to each other.
        if speaker and digests.isdisjoint(each.digest for each in recordings):
            digests.update(each.digest for each in recordings)
            enrolled.append(speaker.voiceprint)
            probes.append(rng.choice(recordings).voiceprint)
    return enrolled, probes


def refit(store: Store, false_accept_rate: float) -> Refit:
    """Only the impostors' tail changes: one enrolment's recordings are too alike for the rest."""
    with store.reading() as reader:
        file = reader.model_file()
    enrolled, probes = _sample(store)
    count = len(enrolled)
    pairs = count * (count - 1) // 2
    if file is None or not pairs or finest_rate(pairs) > false_accept_rate:
        raise TembrError(
            "unsupported_rate",
            f"Showing a false-accept rate of {false_accept_rate:g} takes "
            f"{speakers_needed(false_accept_rate)} enrolled speakers, and there are {count}.",
        )
    model = VoiceprintModel(file)
    calibration = model.calibration
    scores = calibration.scorer.scores(model.normalised(probes), model.normalised(enrolled))
    tail = ImpostorQuantiles.fit([scores[~np.eye(count, dtype=bool)]], pairs)
    measured = {
        "on": "the enrolments",
        "speakers": count,
        "finest_false_accept_rate": tail.finest_rate,
    }
    header = {
        "refitted_from": file.header.get("refitted_from") or file.fingerprint,
        "measured": measured,
    }
    # Callers may be using a finer rate than these speakers can show, and must go on working.
    backed = replace(calibration, impostors=tail.backed_by(calibration.impostors))
    refitted = VoiceprintModel(backed.written_into(file, header))
    with store.writing() as writer:
        if writer.state.model_fingerprint != file.fingerprint:
            raise TembrError("storage_unavailable", "The model changed meanwhile. Run this again.")
        writer.set_model(refitted)
    return Refit(count, calibration.impostors, tail)
