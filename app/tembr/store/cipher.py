"""Seals what is derived from a voice, bound to its speaker.

While the key is being changed a value is stored twice, so that either key opens it:

    `Cipher.pair_prefix` of the new key | length of the new form | new form | old form
"""

import hashlib
import hmac
import os
import struct

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from tembr.core.errors import TembrError

_NONCE_BYTES = 12
PAIR_MARK = b"\0sealed two ways"  # too long for a nonce or a number to equal it by chance
_PAIR_HEADER = struct.Struct(f"<{len(PAIR_MARK) + 8}sI")


class Cipher:
    """AES-256-GCM under a key, or the bytes as they are without one."""

    def __init__(self, key: str | None) -> None:
        self._aes: AESGCM | None = None
        self.check = ""  # stored, so that a wrong key is known before any row is read
        if key is not None:
            # A key is any text, so guessing one must be slow.
            derived = Scrypt(b"tembr at rest", 64, 2**14, 8, 1).derive(key.encode())
            self._aes, self.check = AESGCM(derived[:32]), derived[32:].hex()
        self.pair_prefix = PAIR_MARK + hashlib.sha256(self.check.encode()).digest()[:8]

    def opens(self, stored_check: str) -> bool:
        return hmac.compare_digest(self.check, stored_check)

    def seal(self, plain: bytes, owner: str) -> bytes:
        if self._aes is None:
            return plain
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, plain, owner.encode())

    def open(self, stored: bytes, owner: str) -> bytes:
        sealed = self.own_form(stored)
        if self._aes is None:
            return sealed
        try:
            return self._aes.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], owner.encode())
        except (InvalidTag, ValueError) as error:
            detail = "A stored record was altered or moved to another speaker. Restore a backup."
            raise TembrError("storage_unavailable", detail) from error

    def paired(self, stored: bytes, owner: str, new: "Cipher") -> bytes:
        """A value that this key opens, as one that `new` opens too."""
        new_form = new.seal(self.open(stored, owner), owner)
        return _PAIR_HEADER.pack(new.pair_prefix, len(new_form)) + new_form + self.own_form(stored)

    def own_form(self, stored: bytes) -> bytes:
        if not stored.startswith(PAIR_MARK):
            return stored
        prefix, new_bytes = _PAIR_HEADER.unpack_from(stored)
        forms = stored[_PAIR_HEADER.size :]
        return forms[:new_bytes] if prefix == self.pair_prefix else forms[new_bytes:]
