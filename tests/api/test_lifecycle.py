"""History, opt-outs, expiry, single recordings and searching the list."""

import json
import time
from dataclasses import replace

import pytest

from tembr.service import upkeep
from tembr.settings import DAY_SECONDS, Settings
from tembr.store.backup import back_up, restore
from tembr.store.journal import EVENTS
from tests.support.calls import closest, enrol, enrol_two, listed, refusal, until, verify, who
from tests.support.programs import bytes_under, tembr


def history(client, speaker_id, **more):
    return client.get("/events", params={"speaker_id": speaker_id, **more}).json()


def make_idle(client, speaker_id, days):
    with client.app.state.service.store.noting() as writer:
        speaker = writer.held(speaker_id)
        idle_since = time.time() - days * DAY_SECONDS
        writer.set_standing(speaker, replace(speaker.standing, idle_since=idle_since))


def test_history_tells_why_someone_fails_and_goes_with_them(start, database):
    client = start(**database)
    enrol_two(client)
    verify(client, "john", "cori-1", {"X-Request-ID": "call-1"})
    enrol(client, "john", "cori-1", mode="add")
    who(client, "john-3")
    client.get("/speakers/john")
    events = history(client, "john")["events"]
    assert [(each["action"], each["reason"]) for each in events] == [
        ("read", None),
        ("identify", None),
        ("enrol", "different_voice"),
        ("verify", "low_score"),
        ("enrol", None),
    ]
    failed = events[3]
    assert (failed["request_id"], failed["quality"]["snr_db"] > 15) == ("call-1", True)
    assert (failed["score"] < failed["threshold"], failed["speech_seconds"] > 3) == (True, True)
    first = history(client, "john", limit=3)
    rest = history(client, "john", limit=3, cursor=first["next_cursor"])
    assert (first["events"] + rest["events"], rest["next_cursor"]) == (events, None)
    assert refusal(client.get("/events?cursor=x")) == (422, "invalid_request")
    client.delete("/speakers/john")
    enrol(client, "john", "john-1")
    assert len(history(client, "john")["events"]) == 1


def test_old_events_are_hidden_and_then_removed(start, monkeypatch):
    monkeypatch.setattr(upkeep, "_EVERY_SECONDS", 0.02)
    client = start(history_days=2)
    enrol(client, "john", "john-1")
    store = client.app.state.service.store
    with store.noting() as writer:
        john = writer.held("john")
        [line] = EVENTS.contents(writer, john)
        for days in (1, 3):
            EVENTS.add(writer, john, line, time.time_ns() - days * DAY_SECONDS * 10**9)
    assert len(history(client, "john")["events"]) == 2

    def stored():
        with store.reading() as reader:
            return len(EVENTS.contents(reader, john))

    until(lambda: stored() == 2)


def test_an_opt_out_erases_and_bars_until_it_is_lifted(client, tmp_path):
    enrol(client, "customer-77", "john-1")
    verify(client, "customer-77", "john-2")
    assert client.post("/opt-outs", json={"speaker_id": "customer-77"}).json()["erased"]
    assert (listed(client), b"customer-77" in bytes_under(tmp_path)) == ([], False)
    for fields in ({"mode": "add"}, {"mode": "replace", "force": True}):
        assert refusal(enrol(client, "customer-77", "john-1", **fields)) == (409, "opted_out")
    assert client.delete("/opt-outs/customer-77").status_code == 204
    assert refusal(client.delete("/opt-outs/customer-77")) == (404, "not_found")
    assert enrol(client, "customer-77", "john-1").status_code == 201


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[]", b'{"speaker_id": "a", "dry_run": 1}'])
def test_a_bad_opt_out_is_refused(enrolled, body):
    response = enrolled.post(
        "/opt-outs", content=body, headers={"Content-Type": "application/json"}
    )
    assert refusal(response) == (422, "invalid_request")


def test_an_opt_out_survives_restores_in_both_directions(start, database, tmp_path):
    home, elsewhere = start(data_dir=tmp_path / "home"), start(**database)
    enrol_two(home)
    back_up(home.app.state.service.store, tmp_path / "before")
    home.post("/opt-outs", json={"speaker_id": "john"})
    back_up(home.app.state.service.store, tmp_path / "after")
    restore(tmp_path / "before", Settings(data_dir=tmp_path / "home"))
    enrol(elsewhere, "john", "john-3")  # a database with a secret of its own
    for name in ("after", "before"):
        restore(tmp_path / name, Settings(**database))
    for client in (home, elsewhere):
        assert listed(client) == ["ljspeech"]
        assert refusal(enrol(client, "john", "john-1", mode="add")) == (409, "opted_out")
    elsewhere.delete("/opt-outs/john")
    enrol(elsewhere, "john", "john-3")
    restore(tmp_path / "after", Settings(**database))
    assert listed(elsewhere) == ["john", "ljspeech"]


def test_a_backup_keeps_the_guards_memory_history_and_consent(start, database, tmp_path):
    key, source = "k" * 32, start(data_dir=tmp_path / "source")
    enrol(source, "john", "john-1", consent_reference="form <7>")
    verify(source, "john", "john-2")
    verify(source, "john", "cori-2")
    back_up(source.app.state.service.store, tmp_path / "a.db")
    for _ in range(2):
        restore(tmp_path / "a.db", Settings(**database))
    assert tembr("encrypt", **database, encryption_key=key).returncode == 0
    target = start(**database, encryption_key=key)
    assert history(target, "john") == history(source, "john")
    shown = target.get("/speakers/john").json()
    assert (shown, shown["consent_reference"]) == (source.get("/speakers/john").json(), "form <7>")
    assert verify(target, "john", "john-2") == "replayed"


def test_unused_customers_are_shown_and_then_expire(start, tmp_path, monkeypatch):
    client = start()
    enrol_two(client)
    enrol(client, "agent", "cori-1", kind="staff")
    for name in ("john", "ljspeech", "agent"):
        make_idle(client, name, 40)
    assert client.get("/speakers/john").json()["last_matched_at"] is None
    verify(client, "john", "john-3")
    assert client.get("/speakers/john").json()["last_matched_at"]
    shown = tembr("expiring", "--days", 30, "--json", data_dir=tmp_path / "data")
    assert [each["speaker_id"] for each in json.loads(shown.stdout)] == ["ljspeech"]
    assert len(listed(client)) == 3
    monkeypatch.setattr(upkeep, "_EVERY_SECONDS", 0.02)
    start(expire_after_days=30)
    until(lambda: listed(client) == ["agent", "john"])


def test_removing_a_recording_rebuilds_the_voiceprint(start, database):
    client = start(**database)
    enrol(client, "a", "john-1")
    kept, mistake = enrol(client, "a", "cori-1", mode="add", force=True).json()["recordings"]
    assert closest(client, "cori-3")["score"] > 0
    assert client.delete(f"/recordings/{mistake['recording_id']}").status_code == 204
    assert (closest(client, "cori-3")["score"] < 0, who(client, "john-3")) == (True, "a")
    assert client.get("/speakers/a").json()["speech_seconds"] == kept["speech_seconds"]
    for name in (mistake["recording_id"], "f" * 32, "x"):
        assert refusal(client.delete(f"/recordings/{name}")) == (404, "unknown_recording")
    assert refusal(client.delete(f"/recordings/{kept['recording_id']}")) == (409, "last_recording")


def test_speakers_are_searched_by_prefix_and_kind(start, database):
    client = start(**database)
    for name in ("a%1", "a_2", "A3", "ab", "é\U0010ffff"):
        enrol(client, name, "john-1", end=1.5)
    enrol(client, "agent", "cori-1", kind="staff")

    def found(**wanted):
        page = client.get("/speakers", params=wanted).json()
        return page["total"], [each["speaker_id"] for each in page["speakers"]]

    assert found(prefix="a", limit=2) == (4, ["a%1", "a_2"])
    assert found(prefix="a%") == (1, ["a%1"])
    assert found(prefix="e\u0301")[0] == 1
    assert found(prefix="a", kind="staff") == (1, ["agent"])
    assert refusal(client.get("/speakers?prefix=%00")) == (422, "invalid_request")
