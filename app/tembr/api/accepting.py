"""Gives each new connection to the process that has the fewest.

Left to the kernel, one process often gets most of a client's pool, and keeps it for hours.
"""

import asyncio
import socket

import uvicorn

from tembr.api.ledger import Account

_COURTESY_SECONDS = 0.01  # then any process accepts, so a stuck one holds up nobody
_RETRY_SECONDS = 0.1


class BalancedServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, listener: socket.socket, account: Account) -> None:
        super().__init__(config)
        self._listener, self._account = listener, account

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._listener.setblocking(False)
        self._accepting = asyncio.create_task(self._accept())

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        await super().shutdown([self._listener])

    def _protocol(self) -> asyncio.Protocol:
        return self.config.http_protocol_class(  # type: ignore[call-arg]
            config=self.config, server_state=self.server_state, app_state=self.lifespan.state
        )

    def _tell_count(self) -> int:
        self._account.set("connections", count := len(self.server_state.connections))
        return count

    def _has_fewest(self) -> bool:
        return self._tell_count() <= min(self._account.ledger.column("connections"))

    async def _someone_knocks(self) -> None:
        loop, knocked = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._listener, knocked.set)
        try:
            await knocked.wait()
        finally:
            loop.remove_reader(self._listener)

    async def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._someone_knocks()
            patience_end = loop.time() + _COURTESY_SECONDS
            while not self._has_fewest() and loop.time() < patience_end:
                await asyncio.sleep(0.001)
            try:
                connection, _ = self._listener.accept()
            except (BlockingIOError, ConnectionError):  # another was quicker, or the client left
                continue
            except OSError:  # no file can be opened just now
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            try:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                await loop.connect_accepted_socket(self._protocol, connection)
            except OSError:
                connection.close()
            self._tell_count()
