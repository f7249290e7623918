import itertools
import random
import resource
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tembr.core.model_file import BUILT_IN_FOLDER
from tests.support.calls import ask, enrol, enrol_two, listed, refusal, who
from tests.support.programs import tembr
from tests.support.sounds import saved, voice


def test_enrolments_survive_a_restart_and_logs_are_json(serve):
    first = serve()
    enrol_two(first.client)
    before = ask(first.client, "/identify", "john-3").json()
    first.stop()
    assert ask(serve().client, "/identify", "john-3").json() == before
    assert before["speaker_id"] == "john"
    assert [line["status"] for line in first.log() if line["message"] == "request"] == [
        201,
        201,
        200,
    ]


@pytest.mark.parametrize(
    ("arguments", "settings", "advice"),
    [
        ((), {}, "openssl rand"),
        ((), {"admin_keys": "a" * 32 + ",too-short-secret"}, "openssl rand"),
        (("--local", "--host", "192.0.2.1"), {}, "openssl rand"),
        ((), {"admin_keys": "a" * 32, "query_keys": "a" * 32}, "listed twice"),
        (("--local", "--models-dir", "mistyped"), {}, "no folder of models"),
        (("--local",), {"false_accept_rate": 1e-5}, "speakers"),
        (("--local",), {"database_url": "too-short-secret"}, "postgresql://"),
    ],
)
def test_unsafe_settings_stop_the_start_in_one_line(tmp_path, arguments, settings, advice):
    result = tembr("serve", *arguments, cwd=tmp_path, port=0, **settings)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert advice in result.stderr
    assert "too-short-secret" not in result.stderr + result.stdout


def test_a_damaged_model_is_named_at_start(tmp_path):
    (tmp_path / "tree_ubm.npz").write_bytes((BUILT_IN_FOLDER / "tree_ubm.npz").read_bytes()[:-99])
    result = tembr("serve", "--local", "--models-dir", tmp_path, cwd=tmp_path, port=0)
    assert (result.returncode, "tree_ubm.npz cannot be read" in result.stderr) == (2, True)


def test_every_acknowledged_enrolment_is_whole_after_kills(serve, request):
    takes = [saved(voice("john-3")[: 16000 + 800 * step]) for step in range(3)]
    rng, numbers, acknowledged = random.Random(0), itertools.count(), []

    def keep_enrolling(url, flowing):
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            while True:
                try:
                    response = enrol(client, name := str(next(numbers)), *takes)
                except httpx.TransportError:
                    return
                assert response.status_code == 201
                acknowledged.append(name)
                flowing.set()

    for _ in range(request.config.getoption("--kills")):
        server, flowing = serve(processes=2), threading.Event()
        with ThreadPoolExecutor(3) as pool:
            workers = [pool.submit(keep_enrolling, server.url, flowing) for _ in range(3)]
            flowing.wait(60)
            time.sleep(rng.uniform(0, 0.25))
            server.stop(kill=True)
        for worker in workers:
            worker.result()
    client = serve().client
    assert set(listed(client)) >= set(acknowledged) != set()
    assert {
        len(client.get(f"/speakers/{name}").json()["recordings"]) for name in listed(client)
    } == {3}


def test_a_full_disk_is_503_and_the_service_recovers(serve):
    server = serve()
    enrol_two(server.client)
    resource.prlimit(server.pids[0], resource.RLIMIT_FSIZE, (1000, -1))
    assert refusal(enrol(server.client, "cori", "cori-1")) == (503, "storage_unavailable")
    assert refusal(ask(server.client, "/gender", bytes(2_000_000))) == (503, "storage_unavailable")
    assert who(server.client, "john-3", method="spectrum") == "john"
    resource.prlimit(server.pids[0], resource.RLIMIT_FSIZE, (-1, -1))
    assert enrol(server.client, "cori", "cori-1").status_code == 201


def assert_unavailable(client):
    for response in (
        client.get("/health"),
        ask(client, "/identify", "john-3"),
        enrol(client, "a", "cori-1"),
    ):
        assert refusal(response) == (503, "storage_unavailable")
    assert client.get("/metrics").status_code == 200


def test_a_lost_sqlite_file_is_503_until_it_is_back(client, tmp_path):
    enrol_two(client)
    shutil.move(tmp_path / "data", tmp_path / "away")
    assert_unavailable(client)
    shutil.copytree(tmp_path / "away", tmp_path / "data")
    assert enrol(client, "cori", "cori-1").status_code == 201
    assert who(client, "john-3") == "john"
    assert b"cori" in (tmp_path / "data/tembr.db").read_bytes()


def test_a_lost_postgres_is_503_until_it_is_back(start, postgres):
    client = start(database_url=postgres.new_database())
    enrol_two(client)
    postgres.stop()
    try:
        assert_unavailable(client)
    finally:
        postgres.start()
    assert who(client, "john-3") == "john"


def test_replicas_start_together_and_answer_each_others_changes_at_once(serve, database):
    replicas = [serve(**database) for _ in range(3)]
    for writer, reader in itertools.pairwise(replica.client for replica in replicas):
        assert enrol(writer, "john", "john-1", "john-2").status_code == 201
        assert who(reader, "john-3") == "john"
        assert writer.delete("/speakers/john").status_code == 204
        assert who(reader, "john-3") is None
        assert refusal(ask(reader, "/verify", "john-3", speaker_id="john")) == (
            404,
            "unknown_speaker",
        )
