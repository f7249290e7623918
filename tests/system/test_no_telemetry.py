"""Tembr's processes leave nothing in the home folder, and call nobody."""

import os
import socket
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.calls import ask, enrol_two, who
from tests.support.programs import TEMBR, Server
from tests.support.sounds import ROOT, speaker_folders


class Watched:
    """A fresh home, and a proxy on loopback that answers and forwards nothing."""

    def __init__(self, home, proxy):
        self.home, self._proxy = home, proxy
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        # Nothing is inherited: ONNX Runtime stays quiet by itself where it sees CI's variables.
        self.prefix = ["env", "-i", f"HOME={home}", f"PATH={os.environ['PATH']}"]
        for name in ("http_proxy", "https_proxy", "all_proxy", "otel_exporter_otlp_endpoint"):
            self.prefix += [f"{name}={url}", f"{name.upper()}={url}"]

    def traces(self):
        found = [str(path.relative_to(self.home)) for path in self.home.rglob("*")]
        self._proxy.setblocking(False)
        try:
            self._proxy.accept()[0].close()
        except BlockingIOError:
            return found
        return [*found, "a connection"]


@pytest.fixture
def watched(tmp_path):
    (tmp_path / "home").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        yield Watched(tmp_path / "home", proxy)


def test_the_watch_sees_a_file_and_a_connection(watched):
    talkative = "touch ~/id; curl --max-time 0.2 http://127.0.0.1:9/"
    subprocess.run([*watched.prefix, "sh", "-c", talkative], capture_output=True)
    assert watched.traces() == ["id", "a connection"]


def test_the_service_leaves_no_trace(watched, tmp_path):
    command = [*watched.prefix, TEMBR, "serve", "--local", "--port", "0"]
    with closing(Server(tmp_path, command=command)) as server:
        enrol_two(server.client)
        assert who(server.client, "john-3") == "john"
        assert ask(server.client, "/gender", "john-3").status_code == 200
        server.stop()
    assert watched.traces() == []


def test_a_command_leaves_no_trace(watched, tmp_path):
    voices = speaker_folders(tmp_path / "voices", [1.0])
    command = [*watched.prefix, TEMBR, "evaluate", voices, "--condition", "clean"]
    subprocess.run(
        [*command, "--report", tmp_path / "report.html"], check=True, capture_output=True
    )
    assert watched.traces() == []


@pytest.mark.parametrize("package", ["tembr", "benchmarks"])
def test_importing_a_package_is_enough_even_against_the_environment(watched, package):
    script = f"import {package}, onnxruntime; onnxruntime.get_available_providers()"
    command = [*watched.prefix, "ORT_DISABLE_TELEMETRY=0", sys.executable, "-c", script]
    subprocess.run(command, cwd=ROOT, check=True)
    assert watched.traces() == []
