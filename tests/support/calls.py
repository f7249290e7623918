"""Requests, for any httpx-like client."""

import time

from prometheus_client.parser import text_string_to_metric_families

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


def verify(client, speaker_id, audio, headers=None, **fields):
    """`match`, or the reason for none."""
    response = ask(client, "/verify", audio, headers, speaker_id=speaker_id, **fields)
    assert response.status_code == 200, response.text
    return response.json()["reason"] or response.json()["decision"]


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(
        each.value
        for each in samples
        if each.name == name and labels.items() <= each.labels.items()
    )


def until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.01)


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


def closest(client, audio):
    """The best candidate, whether they match or not."""
    return ask(client, "/identify", audio).json()["candidates"][0]
