from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pytest

from tests.support.calls import ask, enrol, listed, refusal, who
from tests.support.sounds import saved, voice


def test_create_add_replace_and_delete(start, database):
    client = start(**database)
    created = enrol(client, "a", "john-1")
    assert (created.status_code, created.json()["status"], created.json()["needed_seconds"]) == (
        201,
        "enrolled",
        0,
    )
    assert refusal(enrol(client, "a", "john-2")) == (409, "speaker_exists")
    added = enrol(client, "a", "john-2", mode="add")
    assert (added.status_code, [each["file_index"] for each in added.json()["recordings"]]) == (
        200,
        [None, 0],
    )
    assert added.json()["speech_seconds"] == pytest.approx(
        sum(each["speech_seconds"] for each in added.json()["recordings"])
    )
    assert who(client, "john-3") == "a"
    assert enrol(client, "a", "cori-1", "cori-2", mode="replace").status_code == 200
    assert (who(client, "john-3"), who(client, "cori-3")) == (None, "a")
    assert client.delete("/speakers/a").status_code == 204
    assert (who(client, "cori-3"), listed(client)) == (None, [])
    assert refusal(client.delete("/speakers/a")) == (404, "unknown_speaker")


def test_a_recording_counts_once_however_often_and_in_whatever_file_it_comes(client):
    first = enrol(client, "a", "john-1", "john-1").json()
    for mode in ("create", "add"):
        again = enrol(client, "a", saved(voice("john-1"), subtype="FLOAT"), mode=mode)
        assert (again.status_code, again.json()["speech_seconds"]) == (200, first["speech_seconds"])
    assert client.get("/speakers/a").json()["recording_count"] == 1


def test_too_little_speech_is_ranked_but_never_matched(client):
    reply = enrol(client, "a", saved(voice("john-3")[:36000])).json()
    assert (reply["status"], reply["needed_seconds"]) == (
        "needs_more_speech",
        round(3 - reply["speech_seconds"], 2),
    )
    found = ask(client, "/identify", "john-3").json()
    assert (found["decision"], found["candidates"][0]["speaker_id"]) == ("no_match", "a")
    assert found["candidates"][0]["score"] > found["threshold"]
    assert refusal(ask(client, "/verify", "john-3", speaker_id="a")) == (409, "needs_more_speech")
    assert enrol(client, "a", "john-1", mode="add").json()["status"] == "enrolled"


@pytest.mark.parametrize(
    ("recordings", "odd"),
    [
        (("john-1", "cori-1"), 1),
        (("cori-1", "john-1", "john-2"), 0),
        (("john-1", "john-2", "john-3", "cori-1", "cori-2"), 3),
    ],
)
def test_another_voice_in_a_batch_is_named_and_nothing_is_stored(client, recordings, odd):
    response = enrol(client, "a", *recordings)
    assert (*refusal(response), response.json()["file_index"]) == (422, "different_voice", odd)
    assert listed(client) == []


def test_another_voice_cannot_be_added_to_a_speaker(client):
    enrol(client, "a", "john-1")
    assert refusal(enrol(client, "a", "cori-1", "cori-2", mode="add")) == (422, "different_voice")
    assert client.get("/speakers/a").json()["recording_count"] == 1


IDS = [
    "Олена Коваль",
    "a@b.c+d",
    "../../etc/x",
    "/a//b/",
    "a%2Fb?c#d",
    "'; DROP TABLE speakers--",
    " a ",
    "A",
    "a",
    "я" * 128,
]


def test_ids_survive_enrolment_paging_lookup_and_deletion(serve, database, tmp_path):
    client = serve(**database).client
    for name in IDS:
        assert enrol(client, name, "john-1").json()["speaker_id"] == name
    seen, cursor = [], ""
    while cursor is not None:
        page = client.get("/speakers", params={"limit": 3, "cursor": cursor}).json()
        seen, cursor = seen + [each["speaker_id"] for each in page["speakers"]], page["next_cursor"]
    assert seen == sorted(IDS)
    assert {path.stem for path in tmp_path.rglob("*")} <= {"data", "tembr"}
    for name in IDS:
        path = f"/speakers/{quote(name, safe='')}"
        assert (client.get(path).json()["speaker_id"], client.delete(path).status_code) == (
            name,
            204,
        )
    assert listed(client) == []


def test_composed_and_decomposed_unicode_are_one_id(client):
    enrol(client, "Zoe\u0308", "john-1")
    assert listed(client) == ["Zo\u00eb"]
    assert who(client, "john-3", candidates="Zoe\u0308") == "Zo\u00eb"
    assert client.delete("/speakers/Zoe\u0308").status_code == 204


@pytest.mark.parametrize("name", ["", "  ", ".", "..", "a\nb", "a\0", "a\x85", "a" * 129])
def test_bad_ids_are_refused(enrolled, name):
    assert refusal(enrol(enrolled, name, "john-1"))[0] == 422


def test_a_final_newline_does_not_name_another_speaker(enrolled):
    assert refusal(enrolled.get("/speakers/john%0A")) == (422, "invalid_speaker_id")
    assert refusal(enrolled.get("/speakers?cursor=00")) == (422, "invalid_request")


def test_one_racing_create_wins_and_racing_adds_all_count(start, database):
    replicas = start(**database), start(**database)
    with ThreadPoolExecutor(2) as pool:
        for name in "abc":
            takes = pool.map(enrol, replicas, [name] * 2, ["john-1", "john-2"])
            assert sorted(response.status_code for response in takes) == [201, 409]
            takes = pool.map(
                lambda client, audio, name=name: enrol(client, name, audio, mode="add"),
                replicas,
                ["john-3", saved(voice("john-3") / 2)],
            )
            assert [response.status_code for response in takes] == [200, 200]
            assert replicas[0].get(f"/speakers/{name}").json()["recording_count"] == 3


@pytest.mark.parametrize(("owner", "stranger"), [("cori", "ljspeech"), ("ljspeech", "cori")])
def test_a_stranger_cannot_creep_in_by_fragments(client, owner, stranger):
    enrol(client, "a", f"{owner}-1")
    for take in (1, 2):
        for piece in np.array_split(voice(f"{stranger}-{take}"), 6):
            enrol(client, "a", saved(piece), mode="add")
    assert (who(client, f"{stranger}-3"), who(client, f"{owner}-3")) == (None, "a")


def test_an_id_that_is_not_utf_8_is_refused(enrolled):
    assert refusal(enrol(enrolled, "Иван".encode("cp1251"), "john-1")) == (422, "invalid_request")
