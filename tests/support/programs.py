"""Real processes: the `tembr` command, its server and PostgreSQL."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import httpx
import psycopg
import pytest

TEMBR = str(Path(sys.executable).with_name("tembr"))


def missing(what, advice=""):
    """CI installs every program, so there a skip would hide a fault."""
    reason = f"{what} is not installed. {advice}".strip()
    if os.environ.get("REQUIRE_PROGRAMS"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def require_torch():
    """Call it first in a test, or in a module before the imports that need PyTorch."""
    if not find_spec("torch"):
        missing(
            "PyTorch",
            "Install torch==2.13.0 in .venv. For its small CPU build, add the --index-url that "
            "pytorch.org/get-started/locally gives for CPU.",
        )


def program(name):
    return shutil.which(name) or missing(name)


def environment(**settings):
    return {
        **os.environ,
        **{f"TEMBR_{name.upper()}": str(value) for name, value in settings.items()},
    }


def tembr(*arguments, cwd=None, **settings):
    command = [TEMBR, *map(str, arguments)]
    return subprocess.run(
        command, env=environment(**settings), cwd=cwd, capture_output=True, text=True, timeout=600
    )


_KILLING = """
import itertools, os, pkgutil
owner, _, name = {target!r}.rpartition(".")
owner, calls = pkgutil.resolve_name(owner), itertools.count(1)
real = getattr(owner, name)
def counted(*arguments, **options):
    return os.kill(os.getpid(), 9) if next(calls) == {call} else real(*arguments, **options)
setattr(owner, name, counted)
"""


def killed_at(target, call, *arguments, script="from tembr.cli.main import run; run()", **settings):
    """Runs `tembr`, and kills it as it calls the function `target` for the `call`-th time."""
    code = _KILLING.format(target=target, call=call) + script
    command = [sys.executable, "-c", code, *map(str, arguments)]
    assert subprocess.run(command, env=environment(**settings), timeout=600).returncode == -9


def bytes_under(folder):
    """Read by another process, since closing a file here would drop SQLite's locks on it."""
    # The log's index holds page numbers and readers' marks, which any start changes.
    paths = sorted(
        each for each in folder.rglob("*") if each.is_file() and each.suffix != ".db-shm"
    )
    return subprocess.check_output(["cat", *paths], stdin=subprocess.DEVNULL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, folder, *, command=(TEMBR, "serve"), **settings):
        defaults = {"local": 1, "port": 0, "data_dir": folder / "data", "processes": 1}
        self.process = subprocess.Popen(
            command,
            env=environment(**defaults | settings),
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.lines, self._url, self._settled = [], None, threading.Event()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        self._client = None

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self.lines.append(line)
                if found := re.search(r"running on (http://[\d.:]+)", line):
                    self._url = found[1]
                    self._settled.set()
        self._settled.set()

    @property
    def url(self):
        self._settled.wait(120)
        assert self._url, "".join(self.lines)
        return self._url

    @property
    def client(self):
        self._client = self._client or httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        return self._client

    @property
    def pids(self):
        """Of the processes that answer."""
        assert self.url
        own = self.process.pid
        return list(map(int, Path(f"/proc/{own}/task/{own}/children").read_text().split()))

    def stop(self, *, kill=False):
        self.process.kill() if kill else self.process.terminate()
        self.process.wait(90)
        self._reader.join()

    def close(self):
        self.stop(kill=True)
        if self._client:
            self._client.close()

    def log(self):
        return [json.loads(line) for line in self.lines]


class Postgres:
    def __init__(self):
        found = shutil.which("pg_ctl") or max(
            Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None
        )
        self._control = found or missing("PostgreSQL")
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder, self._port, self._databases = tempfile.mkdtemp(), free_port(), 0
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("init", "-o", "-U tembr -A trust -E UTF8 --no-locale --no-sync")
        self.start()

    def _run(self, *arguments):
        command = [self._control, "-D", f"{self._folder}/data", *arguments]
        subprocess.run(
            command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        self._run(
            "start",
            "-l",
            f"{self._folder}/log",
            "-o",
            f"-h 127.0.0.1 -p {self._port} -k {self._folder} -c fsync=off",
        )

    def stop(self):
        self._run("stop", "-m", "immediate")

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    @contextmanager
    def frozen(self):
        """Its sockets stay open, and nothing answers on them."""
        leader = int(Path(self._folder, "data/postmaster.pid").read_text().split()[0])
        os.kill(leader, signal.SIGSTOP)
        children = Path(f"/proc/{leader}/task/{leader}/children").read_text().split()
        try:
            for child in children:
                os.kill(int(child), signal.SIGSTOP)
            yield
        finally:
            for process in (*children, leader):
                os.kill(int(process), signal.SIGCONT)

    @contextmanager
    def pooled(self):
        """The URL of a new database behind PgBouncer, which has one server connection for all."""
        name, port = self.new_database().rpartition("/")[2], free_port()
        settings = Path(self._folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={self._port} user=tembr\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
            "log_connections = 0\nlog_disconnections = 0\n"
        )
        found = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        command = [found or missing("PgBouncer"), settings]
        with subprocess.Popen(command, user=self._user, stderr=subprocess.PIPE) as pooler:
            try:
                assert any(b"process up" in line for line in pooler.stderr)
                yield f"postgresql://tembr@127.0.0.1:{port}/{name}"
            finally:
                pooler.kill()

    def new_database(self):
        self._databases += 1
        server = f"postgresql://tembr@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE test_{self._databases}")
        return f"{server}/test_{self._databases}"
