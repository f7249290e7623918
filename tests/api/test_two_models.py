"""A change of model, with nobody enrolled again."""

import json

import pytest

from tembr.service import moving
from tembr.settings import Settings
from tembr.store.backup import back_up, restore
from tests.support.calls import ask, enrol, enrol_two, metric, verify, who
from tests.support.live import call, pcm
from tests.support.programs import bytes_under, tembr
from tests.support.sounds import saved, voice
from tests.support.speakers import another_model


@pytest.fixture(scope="module")
def new_model(tmp_path_factory):
    return another_model(tmp_path_factory.mktemp("models"))


def counts(client):
    """Speakers on the model that new ones get, and on each former one."""
    return [
        each["speakers"]
        for each in client.get("/models").json()["models"]
        if each["kind"] == "voiceprint"
    ]


def unmoved(client):
    return [each["speaker_id"] for each in client.get("/speakers?unmoved=true").json()["speakers"]]


@pytest.fixture
def migrating(start, new_model):
    enrol(first := start(), "john", "john-1")
    enrol(first, "ljspeech", "ljspeech-1")
    return start(model=new_model)


def test_each_speaker_is_judged_by_their_own_model_on_every_replica(
    start, database, new_model, model
):
    earlier = start(**database)
    enrol_two(earlier)
    later = start(**database, model=new_model)
    new = enrol(earlier, "cori", "cori-1").json()["model"]
    for client in (earlier, later):
        replies = [ask(client, "/identify", f"{name}-3").json() for name in ("john", "cori")]
        answered = [(each["speaker_id"], each["model"]) for each in replies]
        assert answered == [("john", model.file.fingerprint), ("cori", new)]
    assert (counts(later), unmoved(later)) == ([1, 2], ["john", "ljspeech"])
    assert metric(later, "tembr_model_speakers", model=model.file.fingerprint) == 2


def test_two_good_logins_move_a_speaker_and_nothing_less_does(migrating):
    assert verify(migrating, "john", "john-2") == "match"
    assert (verify(migrating, "john", "john-2"), verify(migrating, "john", "cori-1")) == (
        "replayed",
        "low_score",
    )
    assert who(migrating, "john-3", candidates="john") == "john"
    assert unmoved(migrating) == ["john", "ljspeech"]
    assert call(migrating, pcm("john-3"), speaker_id="john")[-1]["decision"] == "match"
    assert (unmoved(migrating), who(migrating, "john-1")) == (["ljspeech"], "john")
    recordings = migrating.get("/speakers/john").json()["recordings"]
    assert [each["from_login"] for each in recordings] == [False, True, True]
    assert verify(migrating, "john", "john-1") == "replayed"


def test_logins_that_disagree_under_the_new_model_move_nobody(start, new_model, monkeypatch):
    monkeypatch.setattr(moving, "_LOGIN_RATE", 0.2)
    enrol(start(), "shared", "john-1", "cori-1", force=True)
    client = start(model=new_model, false_accept_rate=0.2)
    assert [verify(client, "shared", take) for take in ("john-2", "cori-2")] == ["match"] * 2
    assert len(client.get("/speakers/shared").json()["logins_at"]) == 2
    assert unmoved(client) == ["shared"]


def test_an_addition_or_a_replacement_moves_and_the_last_speaker_takes_the_old_model(migrating):
    assert enrol(migrating, "john", "cori-2", mode="add").status_code == 422
    enrol(migrating, "john", saved(voice("john-2")[:36000]), mode="add")
    assert counts(migrating) == [0, 2]
    assert enrol(migrating, "john", "john-1", mode="add").json()["recording_count"] == 2
    assert counts(migrating) == [1, 1]
    enrol(migrating, "ljspeech", "ljspeech-2", mode="replace")
    assert (counts(migrating), who(migrating, "john-3")) == ([2], "john")


def test_naming_the_old_model_again_reverses_the_migration(migrating, start, tmp_path, model):
    verify(migrating, "john", "john-2")
    verify(migrating, "john", "john-3")
    enrol(migrating, "cori", "cori-1")
    assert counts(migrating) == [2, 1]
    tembr("models", "save", tmp_path, data_dir=tmp_path / "data")
    start(model=tmp_path / f"voiceprint-{model.file.fingerprint[:12]}.npz")
    assert counts(migrating) == [3]
    assert [who(migrating, f"{name}-3") for name in ("john", "ljspeech", "cori")] == [
        "john",
        "ljspeech",
        "cori",
    ]


def test_staff_and_the_watchlist_of_the_old_model_still_guard(start, new_model):
    enrol(first := start(), "thief", "john-1", kind="fraudster")
    enrol(first, "agent", "cori-1", kind="staff")
    client = start(model=new_model)
    codes = [enrol(client, "new", take).json()["code"] for take in ("john-2", "cori-2")]
    assert codes == ["watchlist", "no_speech"]


def test_backup_encryption_and_erasure_cover_both_models(migrating, start, database, tmp_path):
    key, settings = "k" * 32, {**database, "data_dir": tmp_path / "restored"}
    enrol(migrating, "john", "john-2", mode="add")
    verify(migrating, "ljspeech", "ljspeech-2")
    store = migrating.app.state.service.store
    back_up(store, tmp_path / "a.db")
    restore(tmp_path / "a.db", Settings(**settings))
    assert tembr("encrypt", **settings, encryption_key=key).returncode == 0
    restored = start(**settings, encryption_key=key)
    assert (counts(restored), who(restored, "john-3")) == ([1, 1], "john")
    assert (verify(restored, "ljspeech", "ljspeech-3"), counts(restored)) == ("match", [2])
    with store.reading() as reader:
        added = reader.recordings(reader.speaker("john"))[1]
    pieces = [each.embedding.tobytes()[:16] for each in added.voiceprints.values()]
    assert [piece in bytes_under(tmp_path / "data") for piece in pieces] == [True, True]
    migrating.delete("/speakers/john")
    assert not any(piece in bytes_under(tmp_path / "data") for piece in pieces)


def test_the_command_lists_who_has_not_moved(migrating, serve):
    enrol(migrating, "john", "john-2", mode="add")
    done = tembr("speakers", "--unmoved", "--json", url=serve().url)
    assert [each["speaker_id"] for each in json.loads(done.stdout)] == ["ljspeech"]
