"""Requests beside each other. No test here measures time: a held request is held until released."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from tembr.api import operations
from tembr.api.workers import Job, PostponedError
from tembr.core.waiting import before_waiting
from tembr.service.gender import Gender
from tembr.service.roster import RosterMirror
from tests.support.calls import ask, enrol, enrol_two, refusal, until, who
from tests.support.raw_http import PART, begin_upload
from tests.support.sounds import saved


@contextmanager
def side_by_side(threads):
    release = threading.Event()
    with ThreadPoolExecutor(threads) as pool:
        try:
            yield pool, release
        finally:
            release.set()


def test_a_short_request_passes_more_endless_ones_than_there_are_workers(start, monkeypatch):
    client, answer, begun = start(workers=1), Gender.answer, set()
    enrol_two(client)
    with side_by_side(6) as (pool, release):

        def endless(self, upload, *options):
            begun.add(upload.checkpoint)
            while not release.wait(0.001):
                upload.checkpoint()
            return answer(self, upload, *options)

        monkeypatch.setattr(Gender, "answer", endless)
        long = [pool.submit(ask, client, "/gender", "john-3") for _ in range(6)]
        until(lambda: len(begun) == 6)
        assert client.delete("/speakers/ljspeech").status_code == 204
        assert who(client, "john-3") == "john"
        assert not any(call.done() for call in long)
    assert [call.result().json()["gender"] for call in long] == ["male"] * 6


def test_a_request_that_is_begun_again_gives_the_same_and_counts_once(client, monkeypatch):
    checkpoint, calls = Job.checkpoint, []

    def counted(job):
        calls.append(job)
        if len(calls) == last:
            raise PostponedError
        checkpoint(job)

    monkeypatch.setattr(Job, "checkpoint", counted)
    last = None
    plain = enrol(client, "plain", "john-1", "john-2").json()
    last = 2 * len(calls)
    again = enrol(client, "again", "john-1", "john-2")
    assert len(calls) > last
    assert again.status_code == 201
    assert [each["quality"] for each in again.json()["recordings"]] == [
        each["quality"] for each in plain["recordings"]
    ]


def test_more_than_forty_workers_all_work_and_health_still_answers(start, monkeypatch):
    client, answer, working = start(workers=50), Gender.answer, []
    with side_by_side(50) as (pool, release):

        def held(self, upload, *options):
            upload.checkpoint()
            working.append(upload)
            release.wait(90)
            return answer(self, upload, *options)

        monkeypatch.setattr(Gender, "answer", held)
        for _ in range(50):
            pool.submit(ask, client, "/gender", b"x")
        until(lambda: len(working) == 50)
        assert client.get("/health").status_code == 200


@pytest.mark.parametrize("headers", [(), ("Connection: Upgrade", "Upgrade: h2c")])
def test_work_stops_when_its_client_leaves(serve, headers):
    server = serve(workers=1)
    hour = saved(np.zeros((16000 * 3600, 1), np.int16), format="FLAC")
    body = PART + hour + b"\r\n--b--\r\n"
    with begin_upload(server, f"Content-Length: {len(body)}", *headers) as connection:
        connection.sendall(body)
        assert server.client.get("/health").status_code == 200
    until(lambda: any(line.get("route") == "/gender" for line in server.log()))
    assert [line["status"] for line in server.log() if line.get("route") == "/gender"] == [499]


def test_requests_that_wait_for_the_database_leave_gender_and_monitoring_alone(start, monkeypatch):
    client, current, waiting = start(workers=1, max_queue=2), RosterMirror.current, []
    monkeypatch.setattr(operations, "_HEALTH_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(operations, "_METRICS_WAIT_SECONDS", 0.01)
    with side_by_side(3) as (pool, release):

        def frozen(mirror):
            before_waiting()
            if threading.current_thread().name != "upkeep":
                waiting.append(mirror)
            release.wait(90)
            return current(mirror)

        monkeypatch.setattr(RosterMirror, "current", frozen)
        held = [pool.submit(ask, client, "/identify", "john-3") for _ in range(3)]
        until(lambda: len(waiting) == 3)
        assert refusal(ask(client, "/identify", "john-3")) == (503, "overloaded")
        for _ in range(5):
            assert refusal(client.get("/health")) == (503, "storage_unavailable")
            assert client.get("/metrics").status_code == 200
        assert ask(client, "/gender", "john-3").json()["gender"] == "male"
        assert len(waiting) == 3 + 1
    assert [call.result().status_code for call in held] == [200] * 3


def test_an_enrolment_that_waits_to_write_holds_no_worker(start, monkeypatch):
    client, checkpoint, begun = start(workers=1), Job.checkpoint, threading.Event()
    monkeypatch.setattr(Job, "checkpoint", lambda job: checkpoint(job) or begun.set())
    with ThreadPoolExecutor(1) as pool:
        with client.app.state.service.store.writing():
            enrolment = pool.submit(enrol, client, "john", "john-1", "john-2")
            assert begun.wait(60)
            until(lambda: not client.app.state.limits.workers.placed())
            assert not enrolment.done()
        assert enrolment.result().status_code == 201
