"""How a WebSocket's messages carry a call's audio. A damaged message is passed over."""

import base64
import binascii
import heapq
import json
from itertools import count
from typing import Any

from tembr import replies

_MOST_TEXT_CHARACTERS = 200_000
# Twilio's messages hold 20 ms each. So many wait for one that was overtaken.
_REORDERED = 5


def _parsed(text: str | None) -> dict[str, Any]:
    try:
        message = json.loads(text) if text and len(text) <= _MOST_TEXT_CHARACTERS else None
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


class RawProtocol:
    """Binary frames are audio."""

    is_answered = True

    def __init__(self) -> None:
        self.audio, self.has_stopped = bytearray(), False

    def take(self, content: bytes | None, text: str | None) -> None:
        if content:
            self.audio += content
        else:
            self.has_stopped = _parsed(text).get("event") == "stop"

    def flush(self) -> None:
        """No more messages will come."""


class TwilioProtocol(RawProtocol):
    """Media Streams, of which the inbound track is the caller."""

    is_answered = False

    def __init__(self) -> None:
        super().__init__()
        self._waiting: list[tuple[int, int, bytes]] = []
        self._arrivals = count()

    def take(self, content: bytes | None, text: str | None) -> None:
        message = _parsed(text)
        self.has_stopped, media = message.get("event") == "stop", message.get("media")
        if message.get("event") != "media" or not isinstance(media, dict):
            return
        if media.get("track", "inbound") != "inbound":
            return
        try:
            arrival, payload = (
                next(self._arrivals),
                base64.b64decode(media["payload"], validate=True),
            )
            heapq.heappush(self._waiting, (int(media.get("chunk", arrival)), arrival, payload))
        except (KeyError, TypeError, ValueError, OverflowError, binascii.Error):
            return
        if len(self._waiting) > _REORDERED:
            self.audio += heapq.heappop(self._waiting)[2]

    def flush(self) -> None:
        while self._waiting:
            self.audio += heapq.heappop(self._waiting)[2]


PROTOCOLS: dict[replies.CallProtocol, type[RawProtocol]] = {
    "raw": RawProtocol,
    "twilio": TwilioProtocol,
}
