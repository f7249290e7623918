"""A real server process, and a client light enough to leave it the cores."""

import http.client
import io
import os
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import httpx
import psutil
import soundfile

from tembr.core.types import RATE_HZ, Samples

Request = tuple[str, str, bytes, dict[str, str]]
_KEY = os.urandom(16).hex()


def wav(samples: Samples) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, RATE_HZ, format="WAV")
    return buffer.getvalue()


def request(method: str, path: str, audio: bytes | None = None, **fields: str) -> Request:
    files = {"files" if path == "/enroll" else "file": ("a.wav", audio)} if audio else None
    built = httpx.Request(method, "http://127.0.0.1", data=fields, files=files)
    return method, path, built.read(), {**built.headers, "authorization": f"Bearer {_KEY}"}


class Server:
    def __init__(self, data_dir: Path, **settings: object) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        given = {"port": self._port, "data_dir": data_dir, "admin_keys": _KEY, **settings}
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("TEMBR_")
        }
        environment |= {f"TEMBR_{name.upper()}": str(value) for name, value in given.items()}
        started = time.perf_counter()
        command = [Path(sys.executable).with_name("tembr"), "serve"]
        self._process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        while not self._answers():
            if self._process.poll() is not None:
                raise RuntimeError("The server did not start.")
            time.sleep(0.02)
        self.start_seconds = time.perf_counter() - started

    def _answers(self) -> bool:
        try:
            return bool(self.send(request("GET", "/health")))
        except ConnectionError:
            return False

    def connection(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self._port)

    def send(self, sent: Request, connection: http.client.HTTPConnection | None = None) -> bytes:
        if connection is None:
            with closing(self.connection()) as fresh:
                return self.send(sent, fresh)
        connection.request(*sent)
        response = connection.getresponse()
        body = response.read()
        if response.status >= 300:
            raise RuntimeError(body)
        return body

    def cpu_seconds(self) -> float:
        return sum(self._process.cpu_times()[:2])

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
