"""The client's end of a live call's WebSocket."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress

import httpx
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from tembr import replies

_MOST_FRAME_BYTES = 2**18


def _send(socket: ClientConnection, pieces: Iterable[bytes], faults: list[Exception]) -> None:
    try:
        for piece in pieces:
            for start in range(0, len(piece), _MOST_FRAME_BYTES):
                socket.send(piece[start : start + _MOST_FRAME_BYTES])
        socket.send('{"event": "stop"}')
    except ConnectionClosed:
        pass  # the final event tells why
    except Exception as fault:
        # Without `stop`, so that half an enrolment is not stored.
        faults.append(fault)
        socket.close()


def streamed(url: str, pieces: Iterable[bytes]) -> Iterator[replies.CallEvent]:
    """A thread takes the pieces, which may be slow to come."""
    try:
        socket = connect(url, compression=None, ping_interval=None)
    except (OSError, WebSocketException) as error:
        raise httpx.ConnectError(f"the call was not taken: {error}") from error
    faults: list[Exception] = []
    with socket, suppress(ConnectionClosed):
        threading.Thread(target=_send, args=(socket, pieces, faults), daemon=True).start()
        for message in socket:
            yield (event := replies.CallEvent.model_validate_json(message))
            if event.final:
                return
    raise faults[0] if faults else httpx.ReadError("the call was cut off")
