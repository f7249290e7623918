"""What a live call decides."""

import numpy as np
import pytest

from tests.support.calls import enrol, enrol_two, listed, refusal, verify, who
from tests.support.live import PCM, STOP, call, connected, opened, outcomes, pcm, until_final
from tests.support.sounds import hiss, voice

WAITING = "too_little_speech"


def key_tone(seconds):
    times = np.arange(int(16000 * seconds)) / 16000
    return 0.1 * (np.sin(2 * np.pi * 770 * times) + np.sin(2 * np.pi * 1336 * times))


@pytest.fixture
def john(client):
    enrol(client, "john", "john-1")
    return client


def test_an_owner_matches_early_and_stays_matched_through_silence_and_tones(start, database):
    client, replica = start(**database), start(**database)
    enrol(client, "john", "john-1")
    events = call(client, pcm("john-2", np.zeros(48000), key_tone(2), "john-3"), speaker_id="john")
    assert outcomes(events) == [WAITING, "match"]
    assert next(each for each in events if each["decision"] == "match")["speech_seconds"] < 3.5
    assert np.allclose(np.diff([each["audio_seconds"] for each in events[:-1]]), 1)
    final = events[-1]
    assert (final["ended"], len(final["voices"]), final["speech_seconds"] > 9) == ("stop", 1, True)
    assert replica.get(f"/sessions/{final['session_id']}").json() == final
    assert verify(replica, "john", "john-3") == "replayed"


def test_the_size_of_the_pieces_changes_nothing(enrolled):
    def heard(piece_bytes):
        events = call(enrolled, pcm("cori-1"), piece_bytes, speaker_id="john")
        return [{**each, "session_id": None} for each in events]

    assert heard(333) == heard(10**6)


def test_a_stranger_is_refused_as_one_attempt(john):
    for _ in range(5):
        events = call(john, pcm("cori-1"), speaker_id="john")
        assert outcomes(events) == [WAITING, "low_score"]
    locked = john.post("/sessions", json={**PCM, "speaker_id": "john"})
    assert refusal(locked) == (429, "too_many_attempts")


def test_sessions_that_were_opened_beforehand_get_no_more_than_five_judged(john):
    scores = []
    for session in [opened(john, speaker_id="john") for _ in range(6)]:
        with connected(john, session) as socket:
            socket.send_bytes(pcm(voice("cori-1")[:30000]))
            socket.send_text(STOP)
            events = until_final(socket)
        scores.append(any(each["score"] is not None for each in events))
    assert (scores, events[-1]["error"]["code"]) == ([True] * 5 + [False], "too_many_attempts")


def test_silence_is_no_attempt_and_a_match_clears_the_count(john):
    verify(john, "john", "cori-1")
    assert outcomes(call(john, pcm(hiss(2)), speaker_id="john")) == [WAITING]
    assert john.get("/speakers/john").json()["failed_attempts"] == 1
    call(john, pcm("john-2"), speaker_id="john")
    assert john.get("/speakers/john").json()["failed_attempts"] == 0


def test_a_replay_never_shows_a_match(john):
    assert outcomes(call(john, pcm("john-1"), speaker_id="john")) == [WAITING, "replayed"]


def test_of_two_calls_with_one_recording_only_one_matches(john):
    first, second = (opened(john, speaker_id="john") for _ in range(2))
    with connected(john, first) as one, connected(john, second) as other:
        one.send_bytes(pcm("john-2"))
        while one.receive_json()["decision"] != "match":
            pass
        other.send_bytes(pcm("john-2"))
        other.send_text(STOP)
        assert outcomes(until_final(other)) == [WAITING, "replayed"]


@pytest.mark.parametrize("purpose", ["verify", "identify"])
def test_a_takeover_withdraws_the_match_for_good(john, purpose):
    claim = {"speaker_id": "john"} if purpose == "verify" else {}
    events = call(
        john, pcm("john-2", "john-3", "cori-1", "cori-2", "cori-3"), purpose=purpose, **claim
    )
    assert outcomes(events) == [WAITING, "match", "several_voices"]
    taken_over = len(pcm("john-2", "john-3")) / 32000
    assert max(each["audio_seconds"] for each in events if not each["reason"]) < taken_over + 6


def test_known_staff_change_nothing(john):
    enrol(john, "agent", "cori-1", kind="staff")
    events = call(john, pcm("cori-2", "john-2", "cori-3", "cori-2", "john-3"), speaker_id="john")
    assert outcomes(events) == [WAITING, "match"]
    assert [each["is_staff"] for each in events[-1]["voices"]] == [False, True]


def test_erasing_the_speaker_ends_the_call_and_leaves_no_score(john):
    session = opened(john, speaker_id="john")
    with connected(john, session) as socket:
        socket.send_bytes(pcm(voice("john-2")[:70000]))
        assert [socket.receive_json() for _ in range(4)][-1]["decision"] == "match"
        john.delete("/speakers/john")
        [final] = until_final(socket)
    stored = john.get(f"/sessions/{session['session_id']}").json()
    for event in (final, stored):
        assert (event["final"], event["decision"], event["score"]) == (True, None, None)
        assert event["error"]["code"] == "unknown_speaker"


def test_a_search_names_the_speaker_and_remembers_nothing(client):
    enrol_two(client)
    for _ in range(2):
        final = call(client, pcm("ljspeech-3"), purpose="identify")[-1]
        assert (final["speaker_id"], len(final["candidates"]) >= 1) == ("ljspeech", True)
    assert call(client, pcm("cori-3"), purpose="identify")[-1]["reason"] == "low_score"
    assert verify(client, "ljspeech", "ljspeech-3") == "match"


def test_an_enrolment_is_stored_at_stop_or_not_at_all(client):
    with connected(client, opened(client, purpose="enroll", speaker_id="john")) as socket:
        socket.send_bytes(pcm("john-1"))
        assert socket.receive_json()["needed_seconds"] > 1
    mixed = call(client, pcm("john-1", "cori-1"), purpose="enroll", speaker_id="john")[-1]
    assert (mixed["error"]["code"], listed(client)) == ("several_voices", [])
    final = call(client, pcm("john-1", "john-2"), purpose="enroll", speaker_id="john")[-1]
    assert (final["stored"], final["status"], who(client, "john-3")) == (True, "enrolled", "john")
    assert verify(client, "john", "john-2") == "replayed"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, (422, "invalid_request")),
        ({"speaker_id": "nobody"}, (404, "unknown_speaker")),
        ({"speaker_id": "john", "encoding": None}, (422, "invalid_request")),
        ({"speaker_id": "john", "protocol": "twilio"}, (422, "invalid_request")),
        ({"speaker_id": "john", "false_accept_rate": 0.5}, (422, "unsupported_rate")),
        ({"speaker_id": "john", "purpose": "identify"}, (422, "invalid_request")),
        ({"purpose": "identify", "candidates": []}, (422, "invalid_request")),
        ({"speaker_id": "john", "purpose": "enroll"}, (409, "speaker_exists")),
        ({"speaker_id": "john", "dry_run": True}, (422, "invalid_request")),
    ],
)
def test_a_session_that_cannot_work_is_refused_at_once(enrolled, fields, expected):
    assert refusal(enrolled.post("/sessions", json={**PCM, **fields})) == expected
