import select
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

import numpy as np
import pytest

from tembr.audio import reader
from tembr.core.errors import TembrError
from tembr.service.gender import Gender
from tests.support.calls import ask, enrol, refusal, who
from tests.support.raw_http import PART, begin_upload, status_of
from tests.support.sounds import saved, wav


def test_too_many_files_and_too_much_audio(start):
    client = start(max_files=3, max_audio_minutes=0.25)
    assert refusal(enrol(client, "a", *["john-1"] * 4)) == (413, "too_many_files")
    assert refusal(enrol(client, "a", "john-1", "john-2", "john-3")) == (413, "audio_too_long")
    assert enrol(client, "a", "john-1", "john-2").status_code == 201


def test_a_small_file_that_holds_hours_is_refused_before_any_decoding(enrolled, monkeypatch):
    hours = saved(np.zeros(16000 * 3700, np.int16), format="FLAC")
    monkeypatch.delattr(reader, "blocks")
    assert len(hours) < 1e6
    assert refusal(ask(enrolled, "/identify", hours)) == (413, "audio_too_long")


def test_size_and_key_are_refused_before_the_body_ends(serve):
    key = "k" * 32
    server, bearer = (
        serve(local=0, query_keys=key, max_request_mb=1),
        f"Authorization: Bearer {key}",
    )
    with begin_upload(server, "Content-Length: 500") as connection:
        assert status_of(connection) == 401
    with begin_upload(server, bearer, "Content-Length: 2000000") as connection:
        assert status_of(connection) == 413
    with begin_upload(server, bearer, "Transfer-Encoding: chunked") as connection:
        body = PART + bytes(1_100_000)
        connection.sendall(b"%x\r\n%s\r\n" % (len(body), body))
        assert status_of(connection) == 413


def test_a_stalled_upload_holds_budget_but_no_worker_and_is_dropped(serve):
    server = serve(
        workers=1, max_queue=0, max_request_mb=1, upload_budget_mb=1, upload_timeout_seconds=4
    )
    large = wav("john-3") + bytes(500_000)
    with begin_upload(server, "Content-Length: 1000000") as stalled:
        stalled.sendall(PART + bytes(700_000))
        assert who(server.client, "john-3") is None
        assert refusal(ask(server.client, "/gender", large)) == (503, "overloaded")
        assert status_of(stalled) == 408
    assert ask(server.client, "/gender", large).status_code == 200


def test_nearly_whole_uploads_shut_out_no_small_one_and_cannot_trickle_on(serve):
    server = serve(max_request_mb=2, upload_budget_mb=4, upload_timeout_seconds=4)
    with ExitStack() as stack:
        slow = [
            stack.enter_context(begin_upload(server, f"Content-Length: {2**21}")) for _ in range(2)
        ]
        for connection in slow:
            connection.sendall(PART + bytes(2**21 - 1000))
        time.sleep(1)  # for the server to take in what the kernel has buffered
        assert who(server.client, "john-3") is None
        assert refusal(ask(server.client, "/gender", bytes(1_500_000))) == (503, "overloaded")
        for _ in range(100):
            if answered := select.select(slow, [], [], 0.3)[0]:
                break
            for connection in slow:
                connection.sendall(b"x")
        assert status_of(answered[0]) == 408


def test_uploads_spool_to_tmpdir_or_nowhere(start, tmp_path, monkeypatch):
    folder, large = tmp_path / "spool", wav("john-3") + bytes(2_000_000)
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    with pytest.raises(TembrError, match="TMPDIR"):
        start()
    folder.mkdir()
    client = start()
    folder.rmdir()  # `tempfile` takes that as it takes a full disk
    assert refusal(ask(client, "/gender", large)) == (503, "storage_unavailable")
    folder.mkdir()
    assert ask(client, "/gender", large).status_code == 200


def test_overload_is_refused_while_health_and_metrics_answer(start, monkeypatch):
    client, release, answer = start(workers=1, max_queue=2), threading.Event(), Gender.answer
    monkeypatch.setattr(
        Gender, "answer", lambda *arguments: release.wait(60) and answer(*arguments)
    )
    with ThreadPoolExecutor(5) as pool:
        replies = as_completed([pool.submit(ask, client, "/gender", "john-3") for _ in range(5)])
        try:
            for response in (next(replies).result(), next(replies).result()):
                assert (*refusal(response), response.headers["retry-after"]) == (
                    503,
                    "overloaded",
                    "2",
                )
            assert (client.get("/health").status_code, client.get("/metrics").status_code) == (
                200,
                200,
            )
        finally:
            release.set()
        assert [reply.result().status_code for reply in replies] == [200] * 3


def test_sigterm_lets_a_running_request_finish(serve):
    server, body = serve(), PART + wav("john-3") + b"\r\n--b--\r\n"
    with begin_upload(server, f"Content-Length: {len(body)}", "Expect: 100-continue") as connection:
        assert status_of(connection) == 100
        server.process.terminate()
        connection.sendall(body)
        assert status_of(connection) == 200
    server.stop()
    assert "Application shutdown complete." in [line["message"] for line in server.log()]


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/json", b"{}"),
        ("multipart/form-data", b""),
        ("multipart/form-data; boundary=b", b"nonsense"),
        ("multipart/form-data; boundary=b", PART + b"never ends"),
    ],
)
def test_a_malformed_form_is_422(enrolled, content_type, body):
    response = enrolled.post("/gender", content=body, headers={"Content-Type": content_type})
    assert refusal(response) == (422, "invalid_request")


def test_a_fault_is_500_and_never_a_decision(client, monkeypatch):
    monkeypatch.delattr(reader, "find_speech")
    assert refusal(ask(client, "/identify", "john-3")) == (500, "internal_error")
