"""One server of several processes."""

import os
import signal
import socket
import struct
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tembr.core.cores import usable_cores
from tests.support.calls import ask, enrol, metric, until, who
from tests.support.live import opened
from tests.support.programs import tembr
from tests.support.speakers import another_model


@contextmanager
def alone(server, pid):
    """Meanwhile only this process can accept a connection."""
    others = [each for each in server.pids if each != pid]
    for each in others:
        os.kill(each, signal.SIGSTOP)
    try:
        yield
    finally:
        for each in others:
            os.kill(each, signal.SIGCONT)


def only(server, pid):
    """A client of this process."""
    with alone(server, pid):
        client = httpx.Client(base_url=server.url, trust_env=False, timeout=60)
        client.get("/health").raise_for_status()
    return closing(client)


def test_metrics_add_up_and_outlast_a_process_that_is_replaced(serve):
    server = serve(processes=2)
    first, second = server.pids
    with only(server, first) as one, only(server, second) as other:
        enrol(one, "john", "john-1").raise_for_status()
        assert [who(each, "john-2") for each in (one, other, other)] == ["john"] * 3
        assert [metric(each, "tembr_decisions_total") for each in (one, other)] == [3, 3]
        assert metric(one, "tembr_gallery_speakers") == 1
        os.kill(second, signal.SIGKILL)
        until(lambda: metric(one, "tembr_process_starts_total") == 3)
    [third] = set(server.pids) - {first}
    with only(server, third) as client:
        assert who(client, "john-2") == "john"
        assert metric(client, "tembr_decisions_total") == 4
        assert metric(client, "tembr_processes") == 2


def test_connections_that_are_reset_at_once_stop_no_one(serve):
    server = serve(processes=2)
    for _ in range(300):
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as rude:
            rude.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    for pid in server.pids:
        with only(server, pid) as client:
            assert metric(client, "tembr_process_starts_total") == 2


def test_a_limit_is_for_all_processes_and_a_dead_one_gives_its_share_back(serve):
    server = serve(processes=2, max_calls=1)
    first, second = server.pids

    def call_to(pid):
        path = opened(server.client, purpose="identify")["stream_path"]
        with alone(server, pid):
            return connect(server.url.replace("http", "ws") + path, close_timeout=0)

    with ExitStack() as stack:
        stack.enter_context(call_to(first))
        with pytest.raises(InvalidStatus, match="503"):
            call_to(second)
        survivor = stack.enter_context(only(server, second))
        assert metric(survivor, "tembr_live_calls") == 1
        os.kill(first, signal.SIGKILL)
        until(lambda: metric(survivor, "tembr_live_calls") == 0)


def test_a_replacement_does_not_reverse_another_replicas_change_of_model(serve, start, tmp_path):
    server = serve(model="builtin")
    [pid], successor = server.pids, another_model(tmp_path)
    expected = ask(start(model=successor), "/identify", "john-1").json()["model"]
    os.kill(pid, signal.SIGKILL)
    assert ask(server.client, "/identify", "john-1").json()["model"] == expected


def test_no_process_and_no_file_outlives_a_killed_parent(serve):
    server = serve(processes=2)
    port = int(server.url.rpartition(":")[2])
    maps = Path(f"/proc/{server.pids[0]}/maps").read_text()
    [folder] = (each for each in Path("/dev/shm").glob("tembr-*") if str(each) in maps)
    server.stop(kill=True)  # it returns once every process has closed the log
    assert not folder.exists()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_port_in_use_is_named_before_the_database_is_touched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = tembr("serve", "--local", cwd=tmp_path, port=taken.getsockname()[1])
    assert (done.returncode, "already in use" in done.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("4:cpu,cpuacct:/docker/1", {"cpu,cpuacct/cpu.cfs_quota_us": "50000"}, 1),
        ("4:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 64),
    ],
)
def test_a_quota_limits_the_cores(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    period = {"cpu,cpuacct/cpu.cfs_period_us": "100000"}
    for name, text in {"cgroup": f"9:memory:/\n{groups}", **period, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path / "cgroup", tmp_path) == cores
