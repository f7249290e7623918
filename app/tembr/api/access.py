"""Who may do what: the three kinds of key, and `--local`."""

import hashlib
import hmac
import re
from dataclasses import dataclass
from enum import IntEnum

from starlette.datastructures import Headers

from tembr.core.errors import TembrError
from tembr.settings import MAKE_A_KEY, Settings

_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
_LOOPBACK_HEADER = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_FORWARDING = re.compile(r"(x-)?forwarded.*|via|(x-real|x-client|true-client|cf-connecting)-ip")


class Role(IntEnum):
    ANYONE = 0
    QUERY = 1
    ENROL = 2
    ADMIN = 3


WEBSOCKET = "WEBSOCKET"  # stands where a method would
# A route, mount or WebSocket that is not listed takes an admin key.
_NEEDS = {
    ("GET", "/"): Role.ANYONE,
    ("GET", "/page/{name}"): Role.ANYONE,
    ("GET", "/docs"): Role.ANYONE,
    ("GET", "/docs/static/{path}"): Role.ANYONE,
    ("GET", "/openapi.json"): Role.ANYONE,
    ("GET", "/health"): Role.ANYONE,
    ("GET", "/key"): Role.QUERY,
    ("GET", "/metrics"): Role.QUERY,
    ("GET", "/models"): Role.QUERY,
    ("POST", "/identify"): Role.QUERY,
    ("POST", "/verify"): Role.QUERY,
    ("POST", "/gender"): Role.QUERY,
    ("POST", "/sessions"): Role.QUERY,
    ("GET", "/sessions/{session_id}"): Role.QUERY,
    # The ticket stands for the key.
    (WEBSOCKET, "/streams/{ticket}"): Role.ANYONE,
    (WEBSOCKET, "/streams"): Role.ANYONE,
    ("POST", "/enroll"): Role.ENROL,
}


def role_needed(method: str, route: str) -> Role:
    return _NEEDS.get((method, route), Role.ADMIN)


@dataclass(frozen=True)
class Key:
    name: str  # for the audit log: its kind, and its place in that list
    role: Role

    def require(self, role: Role) -> None:
        if self.role < role:
            raise TembrError("forbidden", f"This takes a key of TEMBR_{role.name}_KEYS.")


class Access:
    def __init__(self, settings: Settings) -> None:
        self.local = settings.local
        lists = {
            Role.QUERY: settings.query_keys,
            Role.ENROL: settings.enrol_keys,
            Role.ADMIN: settings.admin_keys,
        }
        # Digests have one length, so comparing them takes one time.
        self._keys = [
            (
                hashlib.sha256(key.get_secret_value().encode()).digest(),
                Key(f"{role.name.lower()}-{place}", role),
            )
            for role, keys in lists.items()
            for place, key in enumerate(keys, 1)
        ]
        if len({digest for digest, _ in self._keys}) < len(self._keys):
            raise TembrError(
                "invalid_settings", f"A key is listed twice. Give each its own. {MAKE_A_KEY}"
            )
        if self.local and settings.host not in _LOOPBACK_HOSTS:
            raise TembrError(
                "invalid_settings",
                f"--local asks for no key, so it cannot listen on {settings.host}. "
                "Leave out --local "
                f"and set TEMBR_ADMIN_KEYS to a key. {MAKE_A_KEY}",
            )
        if not self.local and not self._keys:
            raise TembrError(
                "invalid_settings",
                "No key is set. To try Tembr on this machine use --local. Otherwise set "
                f"TEMBR_ADMIN_KEYS, TEMBR_ENROL_KEYS or TEMBR_QUERY_KEYS. {MAKE_A_KEY}",
            )

    def key_of(self, headers: Headers) -> Key:
        if self.local:
            return Key("local", Role.ADMIN)
        scheme, _, sent = headers.get("authorization", "").partition(" ")
        digest = hashlib.sha256(sent.strip().encode("latin-1")).digest()
        matches = [key for known, key in self._keys if hmac.compare_digest(known, digest)]
        if scheme.lower() != "bearer" or not matches:
            raise TembrError("unauthorized", "Send a valid key as `Authorization: Bearer KEY`.")
        return matches[-1]

    def require_near(self, headers: Headers) -> None:
        """Keeps other sites' pages, rebound names and proxies away from a service with no key."""
        if not self.local:
            return
        host = headers.get("host", "")
        if (
            not _LOOPBACK_HEADER.fullmatch(host)
            or headers.get("origin", f"http://{host}") != f"http://{host}"
            or any(_FORWARDING.fullmatch(name) for name in headers)
        ):
            raise TembrError(
                "foreign_request",
                "With --local, Tembr answers only direct requests to 127.0.0.1 or localhost. "
                "To serve other hosts, pages or a proxy, set keys instead.",
            )
