"""Live calls, for a test client."""

import base64
import json

import numpy as np

from tests.support.sounds import voice

PCM = {"encoding": "s16le", "sample_rate": 16000}
STOP = json.dumps({"event": "stop"})


def pcm(*parts):
    """Takes by name, or samples, one after the other."""
    samples = np.concatenate([voice(each) if isinstance(each, str) else each for each in parts])
    return (samples.clip(-1, 1) * 32767).astype("<i2").tobytes()


def opened(client, headers=None, **fields):
    response = client.post("/sessions", json={**PCM, **fields}, headers=headers)
    assert response.status_code == 201, response.text
    return response.json()


def connected(client, session):
    return client.websocket_connect(f"ws://127.0.0.1{session['stream_path']}")


def until_final(socket):
    events = [socket.receive_json()]
    while not events[-1]["final"]:
        events.append(socket.receive_json())
    return events


def call(client, content, piece_bytes=3200, **fields):
    with connected(client, opened(client, **fields)) as socket:
        for start in range(0, len(content), piece_bytes):
            socket.send_bytes(content[start : start + piece_bytes])
        socket.send_text(STOP)
        return until_final(socket)


def outcomes(events):
    """`match` or the reason, each time that it changes."""
    found = [each["reason"] or each["decision"] for each in events]
    return [now for now, before in zip(found, [None, *found], strict=False) if now != before]


def twilio_media(mulaw, track="inbound"):
    """As Twilio's documentation of Media Streams describes them."""
    return [
        {
            "event": "media",
            "sequenceNumber": str(chunk + 2),
            "streamSid": "MZ0",
            "media": {
                "track": track,
                "chunk": str(chunk + 1),
                "timestamp": str(20 * chunk),
                "payload": base64.b64encode(mulaw[start : start + 160]).decode(),
            },
        }
        for chunk, start in enumerate(range(0, len(mulaw), 160))
    ]
