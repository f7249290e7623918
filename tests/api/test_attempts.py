"""Failed attempts, retries and replays."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tembr.audio import codecs
from tembr.audio.degrade import played_at
from tembr.store.journal import FINGERPRINTS
from tests.support.calls import ask, enrol, metric, refusal, verify, who
from tests.support.sounds import hiss, saved, voice

LOCKED = (429, "too_many_attempts")


def fail(client, times):
    return [verify(client, "john", "cori-1") for _ in range(times)]


def end_lockout(client):
    with client.app.state.service.store.noting() as writer:
        speaker = writer.held("john")
        writer.set_standing(speaker, replace(speaker.standing, locked_until=time.time()))


def test_five_failures_lock_a_speaker_on_every_replica_for_longer_each_time(start, database):
    first, second, waits = start(**database), start(**database), []
    enrol(first, "john", "john-1")
    enrol(first, "other", "ljspeech-1")
    for _ in range(2):
        assert fail(first, 2) + fail(second, 3) == ["low_score"] * 5
        locked = ask(first, "/verify", "john-3", speaker_id="john")
        assert refusal(locked) == LOCKED
        waits.append(int(locked.headers["retry-after"]))
        end_lockout(second)
    assert 0 < waits[0] <= 60 < waits[1]
    assert verify(second, "other", "ljspeech-3") == "match"
    assert metric(first, "tembr_refusals_total", reason="too_many_attempts") == 2


def test_a_match_or_an_admin_clears_the_count(client):
    enrol(client, "john", "john-1")
    fail(client, 4)
    assert verify(client, "john", "john-2") == "match"
    assert fail(client, 5) == ["low_score"] * 5
    assert client.get("/speakers/john").json()["locked_until"]
    assert client.delete("/lockouts/john").status_code == 204
    assert verify(client, "john", "john-3") == "match"
    assert refusal(client.delete("/lockouts/nobody")) == (404, "unknown_speaker")


def test_an_addition_does_not_clear_a_lockout(client):
    enrol(client, "john", "john-1")
    fail(client, 5)
    assert enrol(client, "john", "john-2", mode="add").status_code == 200
    assert refusal(ask(client, "/verify", "john-3", speaker_id="john")) == LOCKED


def test_racing_requests_get_no_more_than_five_judged(start, database):
    replicas = [start(**database), start(**database)]
    enrol(replicas[0], "john", "john-1")
    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(
            lambda each: ask(each, "/verify", "cori-1", speaker_id="john"), replicas * 6
        )
    assert sorted(reply.status_code for reply in replies) == [200] * 5 + [429] * 7


def test_silence_errors_and_retries_are_no_attempts(client):
    enrol(client, "john", "john-1")
    for _ in range(6):
        assert verify(client, "john", saved(hiss(1))) == "too_little_speech"
        assert ask(client, "/verify", b"not audio", speaker_id="john").status_code == 422
        assert verify(client, "john", "cori-1", {"X-Request-ID": "once"}) == "low_score"
    assert client.get("/speakers/john").json()["failed_attempts"] == 1


def test_a_search_of_one_speaker_is_an_attempt_that_a_replay_cannot_clear(client):
    enrol(client, "john", "john-1")
    for _ in range(4):
        assert who(client, "cori-1", candidates=["john", "john"]) is None
        assert who(client, "cori-1") is None
    assert who(client, "john-1", candidates="john") == "john"
    fail(client, 1)
    assert refusal(ask(client, "/identify", "john-3", candidates="john")) == LOCKED


def test_zero_turns_the_limit_off(start):
    client = start(max_failed_attempts=0)
    enrol(client, "john", "john-1")
    assert fail(client, 7) == ["low_score"] * 7


@pytest.mark.parametrize(
    "change",
    [lambda x: x, lambda x: x[9000:50000], codecs.gsm, lambda x: played_at(x, 1.04)],
    ids=["copy", "trimmed", "gsm", "faster"],
)
def test_an_enrolment_is_refused_as_a_replay_and_found_by_a_search(enrolled, change):
    replay = saved(change(voice("john-2")))
    assert (verify(enrolled, "john", replay), who(enrolled, replay)) == ("replayed", "john")


def test_a_verified_recording_passes_once_also_after_a_restart(start, database):
    client = start(**database, encryption_key="k" * 32)
    enrol(client, "john", "john-1")
    assert (who(client, "john-2"), who(client, "john-2", candidates="john")) == ("john", "john")
    assert verify(client, "john", "john-2") == "match"
    later = start(**database, encryption_key="k" * 32)
    assert (verify(later, "john", "john-2"), verify(later, "john", "john-3")) == (
        "replayed",
        "match",
    )


def test_of_racing_copies_only_one_passes(start, database):
    replicas = [start(**database), start(**database)]
    enrol(replicas[0], "john", "john-1")
    with ThreadPoolExecutor(4) as pool:
        outcomes = pool.map(lambda each: verify(each, "john", "john-3"), replicas * 2)
    assert sorted(outcomes) == ["match", "replayed", "replayed", "replayed"]


def test_a_retry_gets_the_first_answer_for_a_minute(start, database, monkeypatch):
    first, second, same = start(**database), start(**database), {"X-Request-ID": "call-7"}
    enrol(first, "john", "john-1")
    replies = [
        ask(each, "/verify", "john-3", same, speaker_id="john").json() for each in (first, second)
    ]
    assert (replies[0]["decision"], replies[0]) == ("match", replies[1])
    assert verify(second, "john", "cori-3", same) == "low_score"
    assert verify(second, "john", "john-3", same, false_accept_rate=0.005) == "replayed"
    monkeypatch.setattr("tembr.service.attempts.RETRY_NS", 1)
    assert verify(second, "john", "john-3", same) == "replayed"


def test_only_the_last_fifty_are_remembered(open_store, start, database):
    enrol(start(**database), "john", "john-1")
    with open_store(**database).noting() as writer:
        speaker = writer.held("john")
        for number in range(60):
            FINGERPRINTS.add(writer, speaker, bytes([number]))
        assert FINGERPRINTS.contents(writer, speaker) == [bytes([n]) for n in range(10, 60)]
