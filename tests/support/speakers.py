"""Stored speakers made of random numbers, for tests that need many and no audio."""

import time

import numpy as np

from tembr.core.sound.quality import Quality
from tembr.core.spectrum.features import Spectra
from tembr.core.voiceprint.voiceprint import Voiceprint, unit
from tembr.store.records import StoredRecording, StoredSpeaker
from tembr.store.transaction import Erasure


def random_speaker(speaker_id, rng, size, recordings=2, centre=None):
    now, centre = time.time(), rng.standard_normal(size) if centre is None else centre
    own = [
        StoredRecording(
            unit(centre + 0.5 * rng.standard_normal(size)).astype(np.float32),
            Spectra(rng.random(50, np.float32), rng.random(100, np.float32)),
            Quality(round(rng.uniform(3, 9), 2), 30.0, 0.0, 7700),
            rng.bytes(32).hex(),
            False,
            now,
            unit(rng.standard_normal((2, size), np.float32)),
        )
        for _ in range(recordings)
    ]
    joined = Voiceprint.joined([each.voiceprint for each in own])
    return StoredSpeaker(speaker_id, int(rng.integers(2**62)), now, now, recordings, joined), own


def fill(store, count, size, seed=0):
    rng = np.random.default_rng(seed)
    speakers = [random_speaker(f"speaker-{seed}-{index:05}", rng, size) for index in range(count)]
    with store.writing() as writer:
        writer.put_all(speakers)
    return [speaker for speaker, _ in speakers]


def erase(store, speaker):
    with store.writing() as writer:
        writer.erase(Erasure(speaker.serial, writer.state.speaker_hash(speaker.id), time.time()))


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
    return [blob[start : start + 16] for blob in numbers for start in range(0, len(blob) - 16, 300)]
