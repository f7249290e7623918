"""The HTTP clients and the proxy that users really have."""

import json
import subprocess
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from tembr.client import Client
from tests.support.calls import ask, enrol, refusal, who
from tests.support.live import pcm
from tests.support.programs import Server, program
from tests.support.proxy import Nginx
from tests.support.sounds import EXAMPLES, wav

KEY = "k" * 32
CLIENTS = Path(__file__).with_name("clients")
COMMANDS = {
    "java": lambda url, path: ["java", CLIENTS / "Upload.java", url, KEY, path],
    "node": lambda url, path: ["node", CLIENTS / "upload.mjs", url, KEY, path],
    "curl": lambda url, path: [
        *("curl", "--http2", "-sS", "--noproxy", "*", "-w", r"\n", "--oauth2-bearer", KEY),
        *("-F", f"file=@{path}", url, url),
    ],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    with closing(Server(folder, local=0, admin_keys=KEY, max_request_mb=4)) as server:
        yield server


@pytest.mark.parametrize("name", COMMANDS)
def test_a_client_uploads_over_plain_http_with_its_defaults(server, name):
    program(name)
    command = COMMANDS[name](f"{server.url}/gender", EXAMPLES / "john-3.wav")
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert [json.loads(line).get("gender") for line in result.stdout.splitlines()] == ["male"] * 2
    assert [line for line in server.log() if line["level"] != "info"] == []


@pytest.mark.parametrize(("key", "status"), [("wrong", 401), (KEY, 413)])
def test_a_client_that_closes_its_connections_gets_an_early_refusal(server, key, status):
    request = urllib.request.Request(
        f"{server.url}/gender", bytes(30_000_000), {"Authorization": f"Bearer {key}"}
    )
    with pytest.raises(urllib.error.HTTPError) as caught:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
    with caught.value as reply:
        assert json.load(reply)["status"] == status


@pytest.fixture(scope="module")
def proxied(server, tmp_path_factory):
    with (
        closing(Nginx(tmp_path_factory.mktemp("nginx"), server.url)) as nginx,
        httpx.Client(base_url=nginx.url, timeout=60, trust_env=False) as client,
    ):
        client.headers["Authorization"] = f"Bearer {KEY}"
        yield client


def test_nginx_passes_uploads_and_encoded_ids(proxied):
    assert enrol(proxied, "a/../b c", "john-1", "john-2").status_code == 201
    assert who(proxied, wav("john-3") + bytes(2_000_000)) == "a/../b c"
    assert proxied.delete("/speakers/a%2F..%2Fb%20c").status_code == 204


def test_nginx_passes_every_early_refusal(proxied):
    large, wrong = bytes(6_000_000), {"Authorization": "Bearer wrong"}
    for _ in range(15):
        assert refusal(ask(proxied, "/gender", large)) == (413, "body_too_large")
        assert refusal(ask(proxied, "/gender", large, wrong)) == (401, "unauthorized")


def test_nginx_passes_a_live_call(proxied):
    with Client(str(proxied.base_url), KEY) as client:
        *_, final = client.stream([pcm("cori-1")], "live", purpose="enroll", sample_rate=16000)
    assert (final.ended, final.stored) == ("stop", True)
