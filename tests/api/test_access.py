import logging
import re

import pytest
from fastapi import APIRouter, FastAPI, WebSocket
from starlette.responses import PlainTextResponse
from starlette.testclient import WebSocketDenialResponse

from tembr.api import operations, page, speakers, voices
from tests.support.calls import ask, enrol, refusal

KEYS = {"query": "q" * 32, "enrol": "e" * 32, "admin": "ключ " * 8 + "a"}
OPEN = {
    ("GET", "/"),
    ("GET", "/page/{name}"),
    ("GET", "/health"),
    ("GET", "/docs"),
    ("GET", "/openapi.json"),
}
QUERY = {
    ("POST", "/identify"),
    ("POST", "/verify"),
    ("POST", "/gender"),
    ("GET", "/key"),
    ("GET", "/models"),
    ("GET", "/metrics"),
    ("POST", "/sessions"),
    ("GET", "/sessions/{session_id}"),
}
ALLOWED = {None: OPEN, "query": OPEN | QUERY, "enrol": OPEN | QUERY | {("POST", "/enroll")}}


def bearer(kind):
    return {"Authorization": f"Bearer {KEYS[kind]}".encode()} if kind else {}


@pytest.fixture
def guarded(start):
    return start(
        local=False,
        query_keys=f"{'x' * 40}, {KEYS['query']}",
        enrol_keys=KEYS["enrol"],
        admin_keys=KEYS["admin"],
    )


def every_route(app):
    described = {
        (method.upper(), path)
        for path, methods in app.openapi()["paths"].items()
        for method in methods
    }
    routes = [
        *app.routes,
        *(
            route
            for module in (operations, page, speakers, voices)
            for route in module.router.routes
        ),
    ]
    return described | {
        (method, route.path_format)
        for route in routes
        for method in getattr(route, "methods", ())
        if method != "HEAD"
    }


@pytest.mark.parametrize("kind", [None, "query", "enrol", "admin"])
def test_every_route_takes_exactly_the_keys_it_should(guarded, kind):
    routes = every_route(guarded.app)
    assert routes > ALLOWED["enrol"]
    for method, path in routes:
        status = guarded.request(
            method, re.sub(r"{.*}", "x", path), headers=bearer(kind)
        ).status_code
        if kind == "admin" or (method, path) in ALLOWED[kind]:
            assert status in (200, 404, 422), (method, path)
        else:
            assert status == (403 if kind else 401), (method, path)


def test_a_key_can_ask_for_its_role(guarded):
    for kind in KEYS:
        assert guarded.get("/key", headers=bearer(kind)).json() == {"role": kind}


def add_unlisted_routes(app):
    async def greet(socket: WebSocket):
        await socket.accept()
        await socket.send_text("open")
        await socket.close()

    router, inner = APIRouter(), FastAPI()
    for each in (app, router, inner):
        each.get("/new")(lambda: "open")
        each.websocket("/live")(greet)
    app.include_router(router, prefix="/included")
    app.mount("/mounted", inner)
    app.add_route("/plain", lambda request: PlainTextResponse("open"))
    # These share a path, or its beginning, with routes that are open.
    app.put("/health")(lambda: "open")
    app.get("/docs/private")(lambda: "open")
    app.websocket("/health")(greet)


def socket_status(client, path, headers):
    try:
        with client.websocket_connect(f"ws://127.0.0.1{path}", headers=headers) as socket:
            assert socket.receive_text() == "open"
            return 101
    except WebSocketDenialResponse as denial:
        return refusal(denial)[0]


@pytest.mark.parametrize(("kind", "refused"), [(None, 401), ("enrol", 403), ("admin", None)])
def test_a_new_route_mount_or_websocket_is_closed_until_it_is_listed(guarded, kind, refused):
    add_unlisted_routes(guarded.app)
    for path in ("/new", "/included/new", "/mounted/new", "/plain", "/docs/private"):
        for method in ("GET", "HEAD"):
            status = guarded.request(method, path, headers=bearer(kind)).status_code
            assert status == (refused or 200), (method, path)
    assert guarded.put("/health", headers=bearer(kind)).status_code == (refused or 200)
    for path in ("/live", "/included/live", "/mounted/live", "/health"):
        assert socket_status(guarded, path, bearer(kind)) == (refused or 101), path


def test_what_is_open_or_missing_needs_no_key(guarded):
    assert guarded.get("/docs/static/swagger-ui.css").status_code == 200
    assert guarded.head("/health").status_code == 200
    for path in ("/nowhere", "/docs/static/nothing.js"):
        assert refusal(guarded.get(path)) == (404, "not_found")
    response = guarded.post("/speakers/x")
    assert refusal(response) == (405, "method_not_allowed")
    assert response.headers["allow"] == "GET, DELETE"


def test_local_refuses_a_websocket_from_another_site(client):
    add_unlisted_routes(client.app)
    assert socket_status(client, "/live", {"Origin": "http://bank.example"}) == 403
    assert socket_status(client, "/live", {"X-Forwarded-For": "192.0.2.1"}) == 403
    assert socket_status(client, "/live", {"Origin": "http://127.0.0.1"}) == 101


@pytest.mark.parametrize(
    "value", ["", "Bearer", "Bearer " + "q" * 31, "Bearer " + "q" * 33, "Basic " + "q" * 32]
)
def test_a_wrong_key_is_401(guarded, value):
    response = guarded.get("/models", headers={"Authorization": value})
    assert (*refusal(response), response.headers["www-authenticate"]) == (
        401,
        "unauthorized",
        "Bearer",
    )


def test_only_an_admin_replaces_a_voice_or_sees_who_came_close(guarded):
    for name in ("john", "ljspeech"):
        assert (
            enrol(guarded, name, f"{name}-1", f"{name}-2", headers=bearer("enrol")).status_code
            == 201
        )
    assert refusal(enrol(guarded, "john", "cori-1", mode="replace", headers=bearer("enrol"))) == (
        403,
        "forbidden",
    )
    for kind, audio, seen in (
        ("query", "john-3", 1),
        ("enrol", "cori-3", 0),
        ("admin", "cori-3", 2),
    ):
        assert len(ask(guarded, "/identify", audio, bearer(kind)).json()["candidates"]) == seen
    assert refusal(ask(guarded, "/identify", "john-3", bearer("query"), with_spectra=True)) == (
        403,
        "forbidden",
    )


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "bank.example"},
        {"Host": "127.0.0.1.bank.example"},
        {"Origin": "http://bank.example"},
        {"Origin": "http://127.0.0.1:9999"},
        {"Origin": "null"},
        {"X-Forwarded-For": "192.0.2.1"},
        {"Forwarded": "for=192.0.2.1"},
        {"X-Real-IP": "192.0.2.1"},
    ],
)
def test_local_refuses_foreign_requests(enrolled, headers):
    assert refusal(enrolled.get("/speakers", headers=headers)) == (403, "foreign_request")
    assert enrolled.get("/speakers", headers={"Origin": "http://127.0.0.1"}).status_code == 200


def test_audit_records_each_act_and_neither_it_nor_metrics_hold_an_id_or_key(guarded, caplog):
    with caplog.at_level(logging.INFO, "tembr"):
        enrol(guarded, "customer-77", "john-1", headers=bearer("enrol"))
        reply = ask(
            guarded,
            "/verify",
            "john-3",
            {**bearer("query"), "X-Request-ID": "call-9"},
            speaker_id="customer-77",
        ).json()
        ask(guarded, "/identify", "john-3", bearer("query"))
        metrics = guarded.get("/metrics", headers=bearer("query")).text
        guarded.delete("/speakers/customer-77", headers=bearer("admin"))
    lines = [record.fields for record in caplog.records if record.name == "tembr.audit"]
    assert [(line["action"], line["key"]) for line in lines] == [
        ("enrol", "enrol-1"),
        ("verify", "query-2"),
        ("identify", "query-2"),
        ("delete", "admin-1"),
    ]
    assert len({line["speaker"] for line in lines}) == 1
    assert [lines[1][name] for name in ("request_id", "score", "threshold", "model")] == [
        "call-9",
        reply["score"],
        reply["threshold"],
        reply["model"],
    ]
    assert 'tembr_decisions_total{decision="match",route="/verify"} 1.0' in metrics
    assert "tembr_gallery_speakers 1.0" in metrics
    everything = metrics + str(
        [vars(record) for record in caplog.records if record.name.startswith("tembr")]
    )
    assert not any(secret in everything for secret in ("customer-77", *KEYS.values()))
