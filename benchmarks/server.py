"""A real server process, and a client light enough to leave it the cores."""

import http.client
import io
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import httpx
import psutil
import soundfile

from tembr.cli.exit_codes import ERROR
from tembr.core.types import RATE_HZ, Samples

TEMBR = Path(sys.executable).with_name("tembr")
_KEPT_SECONDS = 4
Request = tuple[str, str, bytes, dict[str, str]]
KEY = os.urandom(16).hex()


def wav(samples: Samples) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, RATE_HZ, format="WAV")
    return buffer.getvalue()


def request(method: str, path: str, audio: bytes | None = None, /, **fields: str) -> Request:
    files = {"files" if path == "/enroll" else "file": ("a.wav", audio)} if audio else None
    built = httpx.Request(method, "http://127.0.0.1", data=fields, files=files)
    return method, path, built.read(), {**built.headers, "authorization": f"Bearer {KEY}"}


def json_request(path: str, fields: Mapping[str, object]) -> Request:
    headers = {"content-type": "application/json", "authorization": f"Bearer {KEY}"}
    return "POST", path, json.dumps(fields).encode(), headers


def answer(
    connection: http.client.HTTPConnection, sent: Request, or_status: int | None = None
) -> bytes:
    connection.request(*sent)
    response = connection.getresponse()
    body = response.read()
    if response.status >= 300 and response.status != or_status:
        raise RuntimeError(body)
    return body


def _environment(settings: Mapping[str, object]) -> dict[str, str]:
    """With none of the user's own settings, nor the model that they have pulled."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("TEMBR_")}
    given = {f"TEMBR_{name.upper()}": str(value) for name, value in settings.items()}
    return kept | given | {"XDG_DATA_HOME": os.devnull}


def tembr(*arguments: object, **settings: object) -> None:
    command = [TEMBR, *map(str, arguments)]
    done = subprocess.run(command, env=_environment({"key": KEY, **settings}), capture_output=True)
    if done.returncode == ERROR:
        raise RuntimeError(done.stderr)


class Server:
    def __init__(self, data_dir: Path, **settings: object) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._kept, self._kept_at = self.connection(), 0.0
        given = {"port": self._port, "data_dir": data_dir, "admin_keys": KEY, **settings}
        started = time.perf_counter()
        self._process = psutil.Popen(
            [TEMBR, "serve"], env=_environment(given), stdout=subprocess.DEVNULL
        )
        while not self._answers():
            if self._process.poll() is not None:
                raise RuntimeError("The server did not start.")
            time.sleep(0.02)
        self.start_seconds = time.perf_counter() - started
        self._workers = self._process.children()

    def _answers(self) -> bool:
        try:
            return bool(self.send(request("GET", "/key")))
        except ConnectionError:
            return False

    def connection(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self._port)

    def send(self, sent: Request, *, keep: bool = False, or_status: int | None = None) -> bytes:
        """`keep` uses the connection of the last such request, if it was a moment ago."""
        if not keep:
            with closing(self.connection()) as fresh:
                return answer(fresh, sent, or_status)
        if time.monotonic() - self._kept_at > _KEPT_SECONDS:
            self._kept.close()
        body, self._kept_at = answer(self._kept, sent, or_status), time.monotonic()
        return body

    def wait_until_ready(self) -> None:
        """Until every process has read the customers."""
        answered = 0
        while answered < 20:
            try:
                answered += bool(self.send(request("GET", "/health")))
            except RuntimeError:
                answered = 0

    def cpu_seconds(self) -> float:
        # The clock of a process, by its id. /proc counts only in hundredths of a second.
        return sum(time.clock_gettime(~each.pid << 3 | 2) for each in self._workers)

    def megabytes(self, field: str = "VmRSS") -> float:
        """Of the largest process."""
        statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in self._workers)
        return max(int(each.split(f"{field}:")[1].split()[0]) for each in statuses) / 1024

    def all_megabytes(self) -> float:
        """Of all processes, with the pages that they share counted once."""
        family = [self._process, *self._workers]
        return sum(each.memory_full_info().pss for each in family) / 2**20

    def close(self) -> None:
        self._kept.close()
        if self._process.poll() is None:
            self._process.terminate()
            self._process.wait()
