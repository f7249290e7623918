"""Nothing that a caller sends is quietly ignored."""

import re

import pytest

from tests.support.calls import listed, refusal
from tests.support.sounds import wav


def test_every_route_refuses_an_unknown_parameter(enrolled):
    paths = enrolled.app.openapi()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    assert ("delete", "/speakers/{speaker_id}") in routes
    for method, path in routes:
        for query in ("dry_run=true", "dry_run"):
            response = enrolled.request(method, f"{re.sub('{.*}', 'john', path)}?{query}")
            assert refusal(response) == (422, "invalid_request"), (method, path)
    assert listed(enrolled) == ["john", "ljspeech"]


@pytest.mark.parametrize(
    "body", [{"data": {"dry_run": "true"}}, {"json": {"dry_run": True}}, {"content": iter([b"x"])}]
)
def test_a_delete_with_a_body_erases_nobody(enrolled, body):
    assert refusal(enrolled.request("DELETE", "/speakers/john", **body)) == (422, "invalid_request")
    assert "john" in listed(enrolled)


@pytest.mark.parametrize(
    ("query", "advice"),
    [("Limit=1", "is `limit`"), ("page=2", "takes `limit`"), ("limit=1&limit=2", "more than once")],
)
def test_a_wrong_parameter_is_told_what_is_right(enrolled, query, advice):
    assert advice in enrolled.get(f"/speakers?{query}").json()["detail"]


def test_a_link_to_the_page_may_carry_parameters(enrolled):
    assert enrolled.get("/?from=intranet").status_code == 200


@pytest.mark.parametrize(
    ("path", "field", "advice"),
    [
        ("/enroll", "files[]", "The name is `files`."),
        ("/enroll", "files[0]", "The name is `files`."),
        ("/enroll", "file", "The name is `files`."),
        ("/gender", "files", "The name is `file`."),
        ("/gender", "audio", "`file`, `method`"),
        ("/gender", "method", "must be text"),
    ],
)
def test_a_wrong_field_is_told_what_is_right(enrolled, path, field, advice):
    response = enrolled.post(path, files={field: ("a.wav", wav("john-3"))})
    assert refusal(response) == (422, "invalid_request")
    assert advice in response.json()["detail"]


def test_audio_sent_as_text_is_told_to_be_a_file(enrolled):
    response = enrolled.post("/gender", files={"file": (None, wav("john-3"))})
    assert "-F file=@NAME" in response.json()["detail"]
