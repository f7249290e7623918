"""A second voice in the channel, and additions that are someone else."""

import numpy as np
import pytest

from tests.support.calls import ask, enrol, listed, refusal, verify
from tests.support.sounds import saved, voice


def joined(*parts):
    return saved(np.concatenate([voice(each) if isinstance(each, str) else each for each in parts]))


def seconds(name):
    return len(voice(name)) / 16000


@pytest.mark.parametrize(("first", "second"), [("john", "cori"), ("ljspeech", "cori")])
def test_two_voices_are_found_with_their_times_and_refused(client, first, second):
    both, change = (
        joined(f"{first}-2", f"{first}-3", f"{second}-1"),
        seconds(f"{first}-2") + seconds(f"{first}-3"),
    )
    assert (refusal(enrol(client, "a", both)), listed(client)) == ((422, "several_voices"), [])
    enrol(client, "a", f"{first}-1")
    reply = ask(client, "/verify", both, speaker_id="a").json()
    main, other = (each["segments"] for each in reply["voices"])
    assert (reply["decision"], reply["reason"]) == ("no_match", "several_voices")
    assert max(abs(main[-1][1] - change), abs(other[0][0] - change)) < 0.7
    found = ask(client, "/identify", both).json()
    assert (found["reason"], found["candidates"][0]["score"]) == ("several_voices", reply["score"])
    assert verify(client, "a", both, end=main[-1][1]) == "match"


def test_gender_answers_for_the_main_voice_who_is_not_staff(client):
    both = joined("cori-1", "cori-2", "john-1")
    assert ask(client, "/gender", both).json()["gender"] == "female"
    enrol(client, "agent", "cori-3", kind="staff")
    assert ask(client, "/gender", both).json()["gender"] == "male"


def test_staff_are_set_aside_in_enrolments_and_calls(client):
    enrol(client, "announcement", "cori-1", kind="staff")
    stored = enrol(client, "john", joined("cori-1", "john-1")).json()
    assert [each["is_staff"] for each in stored["recordings"][0]["voices"]] == [False, True]
    assert stored["speech_seconds"] < seconds("john-1") + 0.5
    assert verify(client, "john", joined("cori-1", "ljspeech-1")) == "low_score"
    assert verify(client, "john", "cori-2") == "too_little_speech"
    for take in ("john-2", "john-3"):
        assert verify(client, "john", joined("cori-1", take, "cori-2")) == "match"
    assert refusal(enrol(client, "nobody", "cori-2")) == (422, "no_speech")


def test_a_stranger_does_not_pass_behind_an_agent_who_was_forced_into_the_enrolment(client):
    enrol(client, "john", joined("cori-1", "cori-2", "john-1"), force=True)
    assert verify(client, "john", joined("cori-3", "ljspeech-1")) == "several_voices"


@pytest.mark.parametrize("spliced_seconds", [0, 3])
def test_a_stranger_cannot_be_added_even_with_the_customer_spliced_in(client, spliced_seconds):
    enrol(client, "a", "ljspeech-1")
    own = voice("ljspeech-2")[: 16000 * spliced_seconds]
    clips = [joined(own, voice(f"cori-{take}")[:40000]) for take in (1, 2, 3)]
    for added in (clips, clips[:1]):
        assert enrol(client, "a", *added, mode="add").status_code == 422
    assert (verify(client, "a", "cori-3"), verify(client, "a", "ljspeech-3")) == (
        "low_score",
        "match",
    )


def test_an_addition_is_held_against_the_original_enrolment(client):
    enrol(client, "a", "john-1")
    enrol(client, "a", "cori-1", "cori-2", mode="add", force=True)
    assert refusal(enrol(client, "a", "cori-3", mode="add")) == (422, "different_voice")
    assert enrol(client, "a", "john-2", mode="add").status_code == 200
