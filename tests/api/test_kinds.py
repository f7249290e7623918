"""Staff, the watchlist and duplicates."""

import logging

import pytest

from tembr.audio.degrade import played_at
from tests.support.calls import ask, enrol, listed, metric, refusal, verify, who
from tests.support.sounds import saved, voice

ADMIN, ENROL = ({"Authorization": f"Bearer {letter * 32}"} for letter in "ae")


@pytest.fixture
def keyed(start):
    client = start(local=False, admin_keys=["a" * 32], enrol_keys=["e" * 32])
    client.headers.update(ADMIN)
    return client


@pytest.mark.parametrize("fields", [{"kind": "staff"}, {"kind": "fraudster"}, {"force": True}])
def test_other_kinds_and_force_take_an_admin_key(keyed, fields):
    assert refusal(enrol(keyed, "x", "john-1", headers=ENROL, **fields)) == (403, "forbidden")
    assert enrol(keyed, "x", "john-1", **fields).status_code == 201


@pytest.mark.parametrize("kind", ["staff", "fraudster"])
def test_only_customers_are_matched_and_an_enrol_key_cannot_touch_the_others(keyed, kind):
    enrol(keyed, "x", "john-1", kind=kind)
    assert who(keyed, "john-3") is None
    for path, field in (("/verify", "speaker_id"), ("/identify", "candidates")):
        assert refusal(ask(keyed, path, "john-3", **{field: "x"})) == (404, "unknown_speaker")
    assert refusal(enrol(keyed, "x", "john-2", mode="add", headers=ENROL)) == (
        409,
        "speaker_exists",
    )
    assert enrol(keyed, "x", "john-2", mode="add").json()["kind"] == kind
    assert enrol(keyed, "x", "john-2", mode="replace", kind="customer").json()["kind"] == "customer"
    assert who(keyed, "john-3") == "x"


def test_a_fraudster_cannot_enrol_unless_forced(client, caplog):
    caplog.set_level(logging.INFO, "tembr.audit")
    enrol(client, "thief", "john-1", kind="fraudster")
    assert refusal(enrol(client, "new", "john-2", "john-3")) == (422, "watchlist")
    assert enrol(client, "honest", "cori-1").status_code == 201
    assert listed(client) == ["honest", "thief"]
    assert enrol(client, "new", "john-2", force=True).status_code == 201
    lines = [record.fields for record in caplog.records if record.name == "tembr.audit"]
    assert (lines[1]["reason"], lines[-1]["force"]) == ("watchlist", True)
    assert metric(client, "tembr_refusals_total", route="/enroll", reason="watchlist") == 1


def test_a_hit_refuses_only_if_the_fraudster_fits_better(keyed):
    enrol(keyed, "john", "john-1")
    enrol(keyed, "cori", "cori-1", "cori-2")
    enrol(keyed, "thief", "john-2", "john-3", kind="fraudster")
    enrol(keyed, "lookalike", saved(played_at(voice("cori-1"), 1.04)), kind="fraudster")
    worse = ask(keyed, "/verify", "john-3", ENROL, speaker_id="john").json()
    assert (worse["reason"], worse["watchlist_hit"], worse["watchlist_speaker_id"]) == (
        "watchlist",
        True,
        None,
    )
    assert (verify(keyed, "cori", "john-3"), who(keyed, "john-3")) == ("watchlist", None)
    better = ask(keyed, "/verify", "cori-3", speaker_id="cori").json()
    assert (better["decision"], better["watchlist_speaker_id"]) == ("match", "lookalike")
    keyed.delete("/speakers/thief")
    assert verify(keyed, "john", "john-3") == "match"


def test_a_duplicate_is_stored_and_flagged_and_only_an_admin_sees_whom(keyed):
    def flags(name, take, headers):
        reply = enrol(keyed, name, take, headers=headers).json()
        return reply["duplicate"], reply["duplicate_of"]

    assert flags("first", "john-1", ADMIN) == flags("other", "cori-1", ADMIN) == (False, [])
    assert flags("second", "john-2", ADMIN) == (True, ["first"])
    assert flags("third", "john-3", ENROL) == (True, None)
    [event] = keyed.get("/events?speaker_id=second").json()["events"]
    [first] = keyed.get("/events?speaker_id=first").json()["events"]
    assert event["duplicate_of"] == [first["speaker"]]
