"""`tembr serve`: a process for each core behind one socket, and a parent that replaces them.

Python's global lock keeps a single process to little more than one core.
"""

import logging
import multiprocessing
import os
import resource
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from typing import NoReturn

import uvicorn
from threadpoolctl import threadpool_limits

from tembr.api import metrics, streams
from tembr.api.accepting import BalancedServer
from tembr.api.access import Access
from tembr.api.app import create_app
from tembr.api.ledger import Account, Ledger
from tembr.api.logs import log_as_json
from tembr.core.errors import TembrError
from tembr.settings import Settings

_SHUTDOWN_SECONDS = 60
_RETRY_SECONDS = 1
_BACKLOG = 2048
_OPEN_FILES = 10_240
_IN_MEMORY = "/dev/shm"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Child:
    settings: Settings
    listener: socket.socket
    metrics_folder: str
    account: Account
    # Only the first start applies `--model`. A later one could reverse another replica's change.
    is_first: bool = True

    def run(self, report: Connection) -> None:
        """Reports the error that stopped it, or else None, and then waits for its parent's word."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes it on
        threading.Thread(target=self._die_with_parent, daemon=True).start()
        log_as_json()
        # Requests run side by side already, and BLAS threads would only fight them for the cores.
        threadpool_limits(1)
        metrics.share_through(self.metrics_folder)
        try:
            server = self._server()
        except Exception as error:
            report.send(error)
            return
        report.send(None)
        report.recv()
        server.run()

    def _die_with_parent(self) -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        shutil.rmtree(self.metrics_folder, ignore_errors=True)
        os.kill(os.getpid(), signal.SIGKILL)

    def _server(self) -> uvicorn.Server:
        config = uvicorn.Config(
            create_app(self.settings, self.account, chooses_model=self.is_first),
            # httptools loses the body of a request that offers `Upgrade: h2c`, as Java's all do.
            http="h11",
            ws="websockets-sansio",
            ws_max_size=streams.MOST_FRAME_BYTES,
            ws_per_message_deflate=False,  # audio hardly shrinks, and each call would hold a window
            ws_ping_interval=None,  # a call that sends no audio is ended anyway
            log_config=None,
            access_log=False,  # it would show paths, and so speaker ids
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        return BalancedServer(config, self.listener, self.account)


class _Family:
    def __init__(self, child: _Child) -> None:
        self._child, self._ledger = child, child.account.ledger
        self._running: dict[int, multiprocessing.Process] = {}

    def start(self, rows: Iterable[int], *, is_first: bool) -> None:
        """They begin to answer together, or the first would get all the early connections."""
        with ExitStack() as stack:
            pipes = []
            for row in rows:
                ours, theirs = map(stack.enter_context, multiprocessing.Pipe())
                child = replace(self._child, account=Account(self._ledger, row), is_first=is_first)
                process = multiprocessing.Process(target=child.run, args=(theirs,))
                process.start()
                self._running[row] = process
                theirs.close()
                pipes.append(ours)
            for pipe in pipes:
                if failure := pipe.recv():
                    raise failure
            self._child.listener.listen(_BACKLOG)
            for pipe in pipes:
                pipe.send(None)

    def keep_whole(self) -> NoReturn:
        while True:
            wait([process.sentinel for process in self._running.values()])
            for row, process in list(self._running.items()):
                if not process.is_alive():
                    self._replace(row, process)

    def _replace(self, row: int, ended: multiprocessing.Process) -> None:
        fields = {"pid": ended.pid, "exit_code": ended.exitcode}
        _log.error("a process has ended, and is replaced", extra={"fields": fields})
        self._ledger.rows[row] = 0
        try:
            self.start([row], is_first=False)
        except Exception as failure:
            _log.error("a process could not start", extra={"fields": {"cause": repr(failure)}})
            time.sleep(_RETRY_SECONDS)

    def close(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends them all at once
        self._child.listener.close()
        for process in self._running.values():
            process.terminate()
        for process in self._running.values():
            process.join()


def _bound(host: str, port: int) -> socket.socket:
    """It does not listen yet, so that a balancer is refused until a process can answer."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        detail = f"Cannot listen on {host}, port {port}: {error.strerror}."
        raise TembrError("invalid_settings", detail) from error
    return listener


def serve(settings: Settings) -> None:
    Access(settings)  # unsafe settings are refused before anything is bound
    log_as_json()
    # Each large file of an upload is an open temporary file.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    listener, count = _bound(settings.host, settings.port), settings.process_count
    host, port = listener.getsockname()[:2]
    in_memory = _IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else None
    with (
        tempfile.TemporaryDirectory(prefix="tembr-", dir=in_memory) as folder,
        closing(_Family(_Child(settings, listener, folder, Account(Ledger(count))))) as family,
        suppress(KeyboardInterrupt),
    ):
        family.start(range(count), is_first=True)
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        _log.info("running on http://%s", address, extra={"fields": {"processes": count}})
        family.keep_whole()
