"""Live calls over real sockets: the client, the command, a flood and SIGTERM."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tembr.client import Client
from tests.support.calls import enrol
from tests.support.live import opened, pcm
from tests.support.programs import TEMBR, tembr
from tests.support.sounds import EXAMPLES


def socket_to(server, session, **options):
    return connect(server.url.replace("http", "ws") + session["stream_path"], **options)


def test_the_client_and_the_command_play_calls_and_no_ticket_is_logged(serve):
    server = serve()
    with Client(server.url) as client:
        events = list(client.stream([pcm("john-1")], "john", purpose="enroll", sample_rate=16000))
        assert client.session(events[-1].session_id).stored
        session = client.open_session("verify", "john", protocol="twilio")
    with socket_to(server, dict(session)):
        pass
    done = tembr("listen", "john", EXAMPLES / "john-2.wav", "--fast", url=server.url)
    assert (done.returncode, "final: match" in done.stdout.splitlines()[-1]) == (0, True)
    raw = ["--encoding", "s16le", "--sample-rate", "16000", "--json", "--url", server.url]
    piped = subprocess.run(
        [TEMBR, "listen", "john", "-", *raw], input=pcm("cori-1"), capture_output=True
    )
    assert (piped.returncode, json.loads(piped.stdout.splitlines()[-1])["reason"]) == (
        1,
        "low_score",
    )
    server.stop()
    assert session.stream_path.rpartition("/")[2] not in "".join(server.lines)
    assert sum(line.get("route") == "/streams/{ticket}" for line in server.log()) == 4


def test_a_flood_that_never_reads_takes_no_memory_and_a_huge_frame_ends_the_call(serve):
    server = serve()

    def megabytes():
        return int(Path(f"/proc/{server.pids[0]}/statm").read_text().split()[1]) / 256

    silent = {"purpose": "identify", "sample_rate": 384_000}
    with socket_to(server, opened(server.client, **silent), max_queue=1, close_timeout=0) as socket:
        used = [socket.send(bytes(2**21)) or megabytes() for _ in range(70)]
        assert max(used) - used[20] < 30
    with socket_to(server, opened(server.client, **silent)) as socket:
        with suppress(ConnectionClosed):
            socket.send(bytes(2**22 + 1))
        with pytest.raises(ConnectionClosed):
            socket.recv(60)


def test_sigterm_leaves_a_final_state_that_another_replica_reports(serve, start):
    server, replica = serve(), start()
    enrol(server.client, "john", "john-1")
    session = opened(server.client, speaker_id="john")
    with socket_to(server, session) as socket:
        socket.send(pcm("john-2"))
        while json.loads(socket.recv(60))["decision"] != "match":
            pass
        server.stop()
    final = replica.get(f"/sessions/{session['session_id']}").json()
    assert (final["final"], final["ended"], final["decision"]) == (True, "dropped", "match")
