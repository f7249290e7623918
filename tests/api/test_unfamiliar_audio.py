"""Strangers whose recording shares its conditions with the enrolment."""

from dataclasses import replace

import numpy as np
import pytest

from tembr.audio.degrade import played_at
from tests.support.calls import ask, enrol, enrol_two
from tests.support.sounds import saved, voice
from tests.support.speakers import erase, fill, random_speaker


def quickened(name):
    return saved(played_at(voice(name), 1.4))


def drop_decoys(store, speaker_id):
    """As format 1 stored a speaker."""
    with store.writing() as writer:
        speaker = writer.speaker(speaker_id)
        recordings = [
            replace(each, voiceprints={speaker.graph_id: replace(heard, decoys=None)})
            for each in writer.recordings(speaker)
            for heard in each.voiceprints.values()
        ]
        writer.put(speaker.holding(recordings, [speaker.graph_id]), recordings)


@pytest.mark.parametrize("has_decoys", [True, False])
def test_a_shared_distortion_raises_the_threshold_past_a_stranger(client, has_decoys):
    enrol(client, "plain", "ljspeech-1", "ljspeech-2")
    enrol(client, "quick", quickened("ljspeech-1"), quickened("ljspeech-2"))
    if not has_decoys:
        drop_decoys(client.app.state.service.store, "quick")
    usual = ask(client, "/verify", "cori-3", speaker_id="plain").json()["threshold"]
    stranger = ask(client, "/verify", quickened("cori-3"), speaker_id="quick").json()
    assert (stranger["decision"], stranger["reason"]) == ("no_match", "low_score")
    assert stranger["threshold"] > stranger["score"] > usual
    assert ask(client, "/identify", quickened("cori-3")).json()["decision"] == "no_match"


def test_the_gallery_moves_the_threshold_alike_on_every_replica_and_never_the_score(start, model):
    first, second = (start(max_failed_attempts=0) for _ in range(2))
    rng = np.random.default_rng(0)
    enrol_two(first)
    store, size = first.app.state.service.store, model.embedding_size
    fill(store, 300, size)

    def answers():
        replies = [
            ask(each, "/verify", "cori-3", speaker_id="john").json() for each in (first, second)
        ]
        assert replies[0] == replies[1]
        return replies[0]["score"], replies[0]["threshold"]

    score, threshold = answers()
    enrol(first, "cori", "cori-1")
    with store.reading() as reader:
        cori, john = reader.with_ids(["cori", "john"])
    erase(store, cori)
    between = cori.voiceprint.embedding + john.voiceprint.embedding
    centres = 0.85 * size**0.5 * between + rng.standard_normal((200, size))
    alike = [random_speaker(f"alike-{i}", rng, size, centre=each) for i, each in enumerate(centres)]
    with store.writing() as writer:
        writer.put_all(alike)
    crowded = answers()
    assert (crowded[0], crowded[1] > threshold + 1) == (score, True)
    for speaker, _ in alike:
        erase(store, speaker)
    assert answers() == (score, threshold)


def test_copies_of_one_voice_push_no_customer_out_of_the_sample(client, model):
    service, rng, size = client.app.state.service, np.random.default_rng(1), model.embedding_size
    fill(service.store, 30, size)
    centre = rng.standard_normal(size)
    copies = [random_speaker(f"copy-{i}", rng, size, centre=centre) for i in range(1500)]
    with service.store.writing() as writer:
        writer.put_all(copies)
    sample = service.rosters.current().sample(model.graph_id)
    assert (len(sample.prints), len(set(sample.voices)), sample.suffices) == (32, 31, True)


def test_an_unfinished_enrolment_does_not_block_a_match(client):
    enrol(client, "john", "john-1")
    fragment = enrol(client, "unfinished", saved(voice("john-3")[:52000])).json()
    assert fragment["status"] == "needs_more_speech"
    reply = ask(client, "/identify", "john-3").json()
    assert [each["speaker_id"] for each in reply["candidates"]] == ["unfinished", "john"]
    assert (reply["decision"], reply["speaker_id"], reply["reason"]) == ("match", "john", None)
    only = ask(client, "/identify", "john-3", top_k=1).json()
    assert [each["speaker_id"] for each in only["candidates"]] == ["john"]


@pytest.mark.parametrize("fields", [{}, {"candidates": ["john", "ljspeech", "a", "b"]}])
def test_unfinished_enrolments_take_no_share_of_a_searchs_rate(client, fields):
    enrol_two(client)
    before = ask(client, "/identify", "john-3").json()["threshold"]
    for name in "ab":
        enrol(client, name, saved(voice("cori-1")[:40000]))
    assert ask(client, "/identify", "john-3", **fields).json()["threshold"] == before
    enrol(client, "a", "cori-1", "cori-2", mode="replace")
    assert ask(client, "/identify", "john-3", **fields).json()["threshold"] > before


def test_a_caller_may_ask_for_more_speech(enrolled):
    reply = ask(enrolled, "/verify", "john-3", speaker_id="john", min_speech_seconds=20).json()
    assert (reply["decision"], reply["reason"]) == ("insufficient_speech", "too_little_speech")
    assert reply["score"] is None
