"""Whose speech a channel holds: copies, tracks and echo."""

import io

import numpy as np
import pytest
from scipy.signal import fftconvolve

from tembr.audio.degrade import telephone
from tembr.audio.reader import AudioReader, Upload
from tembr.core.audio_options import AudioOptions
from tests.support.calls import ask, refusal, who
from tests.support.sounds import hiss, saved, stereo, voice, with_tracks

CUSTOMER = voice("john-3")
AGENT = np.concatenate([voice(f"ljspeech-{take}") for take in (1, 2, 3)])


def late(seconds, samples):
    return np.pad(samples, (round(16000 * seconds), 0))


def summed(*signals):
    length = max(map(len, signals))
    return sum(np.pad(signal, (0, length - len(signal))) for signal in signals)


def in_a_room(samples):
    response = hiss(0.2, 1) * np.exp(-np.arange(3200) / 500)
    return fftconvolve(samples, response / np.linalg.norm(response)).astype(np.float32)


ECHOES = {
    "at once": AGENT / 31.6,
    "loud": late(0.064, AGENT) / 7,
    "by telephone": late(0.25, telephone(AGENT)) / 31.6,
    "by satellite, in noise": summed(late(0.55, AGENT) / 31.6, hiss(22, AGENT.std() / 300)),
    "from a loudspeaker": late(0.12, in_a_room(AGENT)) / 31.6,
}


@pytest.fixture
def hear(detector):
    def speech(content, channel=None):
        upload = Upload("", io.BytesIO(content))
        return next(AudioReader(detector, 99).read([upload], AudioOptions(channel))).speech

    return speech


@pytest.mark.parametrize("delay_seconds", [0.025, 0.104, -0.3, 0.5])
def test_a_delayed_copy_is_the_same_speech(enrolled, delay_seconds):
    sides = CUSTOMER * 0.8, late(abs(delay_seconds), CUSTOMER)
    content = saved(stereo(*sides[:: 1 if delay_seconds > 0 else -1]))
    reply = ask(enrolled, "/identify", content).json()
    assert (reply.get("speaker_id"), reply.get("channel")) == ("john", int(delay_seconds > 0))


@pytest.mark.parametrize("form", ["matroska libopus", "mp4 aac", "ogg libopus", "mpegts aac"])
def test_tracks_are_channels(enrolled, form):
    call = with_tracks(*form.split(), CUSTOMER, AGENT[:128000])
    assert refusal(ask(enrolled, "/identify", call)) == (422, "ambiguous_channel")
    assert [who(enrolled, call, channel=side) for side in (0, 1)] == ["john", "ljspeech"]
    assert refusal(ask(enrolled, "/identify", call, channel=2)) == (422, "no_such_channel")
    reply = ask(enrolled, "/identify", with_tracks(*form.split(), CUSTOMER * 0, CUSTOMER)).json()
    assert (reply["speaker_id"], reply["channel"], reply["truncated"]) == ("john", 1, False)


@pytest.mark.parametrize("form", ["matroska libopus", "mp4 aac"])
def test_a_track_that_joins_late_keeps_its_times(hear, form):
    call = with_tracks(*form.split(), AGENT, CUSTOMER, delays=(0, 12))
    expected = hear(saved(CUSTOMER)).segments[0].start + 12
    assert hear(call, 1).segments[0].start == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("echo", ECHOES)
def test_an_echo_alone_is_nobodys_speech(hear, echo):
    call = saved(stereo(AGENT, ECHOES[echo]))
    assert hear(saved(ECHOES[echo])).seconds > 10
    assert hear(call, 1).seconds < 0.3
    assert hear(call).channel == 0


@pytest.mark.parametrize("echo", ECHOES)
def test_the_customers_side_is_heard_without_the_echo(enrolled, hear, echo):
    turn_seconds = len(AGENT) / 16000 + 1
    call = saved(stereo(AGENT, summed(ECHOES[echo], late(turn_seconds, CUSTOMER))))
    speech = hear(call, 1)
    assert speech.segments[0].start > turn_seconds - 0.2
    assert speech.seconds == pytest.approx(hear(saved(CUSTOMER)).seconds, abs=0.3)
    assert who(enrolled, call, channel=1) == "john"
    assert refusal(ask(enrolled, "/identify", call)) == (422, "ambiguous_channel")


def test_a_customer_who_talks_over_the_echo_is_kept(hear):
    speech = hear(saved(stereo(AGENT, summed(ECHOES["by telephone"], late(7, CUSTOMER)))), 1)
    assert 6.8 < speech.segments[0].start < speech.segments[-1].end < 12.6
    assert speech.seconds == pytest.approx(hear(saved(CUSTOMER)).seconds, abs=0.6)


def test_a_faint_customer_under_a_loud_agent_is_no_echo(enrolled, hear):
    call = saved(stereo(AGENT, late(2, CUSTOMER) / 40))
    assert hear(call, 1).seconds == pytest.approx(hear(saved(CUSTOMER)).seconds, abs=0.3)
    assert refusal(ask(enrolled, "/identify", call)) == (422, "ambiguous_channel")
