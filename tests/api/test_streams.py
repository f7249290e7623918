"""Tickets, protocols and limits of live calls."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.testclient import WebSocketDenialResponse

from tembr.api.stream_protocols import TwilioProtocol
from tembr.service.calls import sessions
from tests.support.calls import enrol, refusal, until
from tests.support.live import PCM, STOP, call, connected, opened, pcm, twilio_media, until_final
from tests.support.sounds import hiss, saved, voice

TWILIO = {"protocol": "twilio", "encoding": None, "sample_rate": None}


def mulaw(name):
    return saved(voice(name), 8000, "ULAW", "RAW")


def status_of_connecting(client, session, **options):
    with pytest.raises(WebSocketDenialResponse) as denial:  # noqa: SIM117
        with client.websocket_connect(f"ws://127.0.0.1{session['stream_path']}", **options):
            pass
    return denial.value.status_code


def final_of(client, session):
    path = f"/sessions/{session['session_id']}"
    until(lambda: client.get(path).json()["final"])
    return client.get(path).json()


def test_a_ticket_works_once_from_this_origin_and_not_after_it_expires(enrolled, monkeypatch):
    session = opened(enrolled, speaker_id="john")
    assert enrolled.get(f"/sessions/{session['session_id']}").json()["final"] is False
    foreign = {"Origin": "https://elsewhere.example"}
    assert status_of_connecting(enrolled, session, headers=foreign) == 403
    with connected(enrolled, session):
        assert status_of_connecting(enrolled, session) == 403
    assert status_of_connecting(enrolled, {"stream_path": "/streams/guess"}) == 403
    monkeypatch.setattr(sessions, "TICKET_SECONDS", -1)
    late = opened(enrolled, speaker_id="john")
    assert (status_of_connecting(enrolled, late), final_of(enrolled, late)["ended"]) == (
        403,
        "error",
    )
    assert refusal(enrolled.get("/sessions/nothing")) == (404, "unknown_session")


def test_the_key_that_opens_a_session_sets_what_it_may_do_and_see(start):
    client = start(local=False, admin_keys=["a" * 32], query_keys=["q" * 32])
    admin, query = ({"Authorization": f"Bearer {letter * 32}"} for letter in "aq")
    enrol(client, "john", "john-1", headers=admin)
    enrolling = {"purpose": "enroll", "speaker_id": "x"}
    assert client.post("/sessions", json={**PCM, **enrolling}, headers=query).status_code == 403
    session = opened(client, admin, **enrolling)
    assert client.get(f"/sessions/{session['session_id']}", headers=query).status_code == 403
    near_misses = [
        call(client, pcm("cori-1"), purpose="identify", headers=key)[-1] for key in (query, admin)
    ]
    assert [len(each["candidates"]) for each in near_misses] == [0, 1]
    stored = client.get(f"/sessions/{near_misses[1]['session_id']}", headers=query).json()
    assert stored["candidates"] == []


def test_asterisk_sends_its_ticket_in_the_query_and_text_beside_the_audio(client):
    enrol(client, "john", "john-1", "john-2")
    session = opened(client, speaker_id="john", encoding="mulaw", sample_rate=8000)
    url, audio = session["stream_path"].replace("/streams/", "/streams?ticket="), mulaw("john-3")
    with client.websocket_connect(f"ws://127.0.0.1{url}", ["media"]) as socket:
        assert socket.accepted_subprotocol == "media"
        socket.send_text("MEDIA_START connection_id:tembr format:ulaw optimal_frame_size:160")
        for start in range(0, len(audio), 160):
            socket.send_bytes(audio[start : start + 160])
        socket.send_text("DTMF_END digit:5")
        while socket.receive_json()["audio_seconds"] < 4:
            pass
    final = final_of(client, session)
    assert (final["decision"], final["ended"]) == ("match", "dropped")


def test_twilio_is_heard_on_the_inbound_track_and_never_answered(client):
    enrol(client, "john", "john-1", "john-2")
    session = opened(client, speaker_id="john", **TWILIO)
    tracks = zip(
        twilio_media(mulaw("john-3")), twilio_media(mulaw("cori-1"), "outbound"), strict=False
    )
    with connected(client, session) as socket:
        socket.send_json({"event": "connected", "protocol": "Call", "version": "1.0.0"})
        socket.send_json({"event": "start", "start": {"tracks": ["inbound", "outbound"]}})
        for message in (each for pair in tracks for each in pair):
            socket.send_json(message)
        socket.send_json({"event": "stop", "stop": {"callSid": "CA0"}})
        assert socket.receive()["type"] == "websocket.close"
    final = final_of(client, session)
    assert (final["decision"], final["ended"], len(final["voices"])) == ("match", "stop", 1)


JUNK = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(),
    lambda inner: st.dictionaries(st.sampled_from(["payload", "track", "chunk"]), inner),
    max_leaves=4,
)
DAMAGED = st.text() | JUNK.map(lambda media: json.dumps({"event": "media", "media": media}))


@settings(max_examples=60)
@given(st.lists(st.integers(0, 4), min_size=30, max_size=30), st.lists(DAMAGED, max_size=10))
def test_overtaken_twilio_messages_are_put_in_order_and_damaged_ones_do_no_harm(delays, damaged):
    audio, protocol = bytes(range(240)) * 20, TwilioProtocol()
    late = sorted(enumerate(twilio_media(audio)), key=lambda each: each[0] + delays[each[0]])
    for _, message in late:
        protocol.take(None, json.dumps(message))
    protocol.flush()
    for text in damaged:
        protocol.take(None, text)
    assert protocol.audio[: len(audio)] == audio


@settings(max_examples=12)
@given(
    st.sampled_from(["mulaw", "alaw", "s16le", "gsm", "g722"]),
    st.lists(
        st.tuples(st.binary(min_size=1, max_size=40), st.integers(1, 999)) | DAMAGED, max_size=8
    ),
)
def test_any_frames_end_in_a_final_event_and_no_match(enrolled, encoding, frames):
    session = opened(enrolled, speaker_id="john", encoding=encoding, sample_rate=8000)
    with connected(enrolled, session) as socket:
        for frame in frames:
            socket.send_text(frame) if isinstance(frame, str) else socket.send_bytes(
                frame[0] * frame[1]
            )
        socket.send_text(STOP)
        events = until_final(socket)
    assert "match" not in [each["decision"] for each in events]
    assert events[-1]["ended"] == "stop" or events[-1]["error"]["code"] == "unreadable_audio"


def test_calls_are_limited_in_number_silence_and_length(start):
    client = start(max_calls=1, upload_timeout_seconds=0.3, max_audio_minutes=0.2)
    first, second = (opened(client, purpose="identify") for _ in range(2))
    with connected(client, first) as socket:
        assert status_of_connecting(client, second) == 503
        assert until_final(socket)[-1]["ended"] == "idle"
        socket.receive()
    with connected(client, second) as socket:
        socket.send_bytes(pcm(hiss(30)))
        final = until_final(socket)[-1]
    assert (final["ended"], final["audio_seconds"] < 13) == ("too_long", True)
