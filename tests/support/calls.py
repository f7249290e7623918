"""Requests, for any httpx-like client."""

from tests.support.sounds import wav


def _content(audio):
    return wav(audio) if isinstance(audio, str) else audio


def enrol(client, speaker_id, *recordings, headers=None, **fields):
    files = [("files", (f"take-{i}.wav", _content(audio))) for i, audio in enumerate(recordings)]
    return client.post(
        "/enroll", data={"speaker_id": speaker_id, **fields}, files=files, headers=headers
    )


def ask(client, path, audio, headers=None, **fields):
    files = {"file": ("probe.wav", _content(audio), "audio/wav")}
    return client.post(path, data=fields, files=files, headers=headers)


def who(client, audio, **fields):
    response = ask(client, "/identify", audio, **fields)
    assert response.status_code == 200, response.text
    return response.json()["speaker_id"]


def enrol_two(client):
    for name in ("john", "ljspeech"):
        response = enrol(client, name, f"{name}-1", f"{name}-2")
        assert response.status_code == 201, response.text


def refusal(response):
    """The status and code of a well-formed problem."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    problem = response.json()
    assert problem["status"] == response.status_code
    assert problem["request_id"] == response.headers["x-request-id"]
    return response.status_code, problem["code"]


def listed(client):
    return [
        speaker["speaker_id"] for speaker in client.get("/speakers?limit=1000").json()["speakers"]
    ]
