"""Stored speakers made of random numbers, for tests that need many and no audio."""

import time
from dataclasses import replace
from functools import cache

import numpy as np

from tembr.core.model_file import ModelFile
from tembr.core.sound.quality import Quality
from tembr.core.spectrum.features import Spectra
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import Voiceprint, unit
from tembr.service.arrivals import KeptVoiceprints
from tembr.service.comparison import Comparer
from tembr.store.records import StoredRecording, StoredSpeaker


@cache
def built_in():
    return VoiceprintModel(ModelFile.from_folder(None, "voiceprint"))


def another_model(folder):
    """Another front end makes another model, which hears nearly the same."""
    file, path = built_in().file, folder / "successor.npz"
    front_end = {**file.header["front_end"], "low_hz": file.header["front_end"]["low_hz"] + 0.01}
    file.changed({"front_end": front_end, "title": "Successor"}, {}).save(path)
    return path


def random_speaker(speaker_id, rng, size, recordings=2, centre=None):
    now, centre = time.time(), rng.standard_normal(size) if centre is None else centre
    graph_id, own = built_in().graph_id, []
    for _ in range(recordings):
        quality = Quality(round(rng.uniform(3, 9), 2), 30.0, 0.0, 7700)
        embedding = unit(centre + 0.5 * rng.standard_normal(size)).astype(np.float32)
        heard = Voiceprint.of(embedding, quality, unit(rng.standard_normal((2, size), np.float32)))
        spectra = Spectra(rng.random(50, np.float32), rng.random(100, np.float32))
        own.append(
            StoredRecording({graph_id: heard}, spectra, quality, rng.bytes(32).hex(), False, now)
        )
    speaker = StoredSpeaker.new(speaker_id, own, graph_id, now)
    return replace(speaker, serial=int(rng.integers(2**62))), own


def fill(store, count, size, seed=0):
    rng = np.random.default_rng(seed)
    speakers = [random_speaker(f"speaker-{seed}-{index:05}", rng, size) for index in range(count)]
    with store.writing() as writer:
        writer.put_all(speakers)
    return [speaker for speaker, _ in speakers]


def erase(store, speaker):
    with store.writing() as writer:
        writer.erase(writer.erasure_of(speaker, time.time()))


def searched(rosters, customers, voiceprint, count=10**4):
    """The candidates that a process's mirrors give for a voiceprint."""
    roster = rosters.current()
    comparer, probe = Comparer(roster, 0.01), KeptVoiceprints({built_in().graph_id: voiceprint})
    gallery = customers.current(roster.state)
    shortlisted = comparer.shortlisted(probe, gallery, count)
    return comparer.candidates(probe, shortlisted, gallery.ready_count)


def contents(store):
    with store.reading() as reader:
        return {
            speaker.id: (
                speaker.voiceprint.embedding.tobytes(),
                [each.to_bytes() for each in reader.recordings(speaker)],
            )
            for speaker in reader.page(limit=10**6)
        }


def traces(stored):
    """Pieces from along a speaker's records, as `contents` gives them."""
    embedding, recordings = stored
    numbers = [embedding, *(each.partition(b"\n")[2] for each in recordings)]
    pieces = (blob[at : at + 16] for blob in numbers for at in range(0, len(blob) - 16, 300))
    return [piece for piece in pieces if piece.count(0) < 4]  # a fingerprint's times are anyone's
