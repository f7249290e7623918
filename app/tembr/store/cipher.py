"""Seals what is derived from a voice, bound to its speaker."""

import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from tembr.core.errors import TembrError

_NONCE_BYTES = 12


class Cipher:
    """AES-256-GCM under a key, or the bytes as they are without one."""

    def __init__(self, key: str | None) -> None:
        self._aes: AESGCM | None = None
        self.check = ""  # stored, so that a wrong key is known before any row is read
        if key is not None:
            # A key is any text, so guessing one must be slow.
            derived = Scrypt(b"tembr at rest", 64, 2**14, 8, 1).derive(key.encode())
            self._aes, self.check = AESGCM(derived[:32]), derived[32:].hex()

    def opens(self, stored_check: str) -> bool:
        return hmac.compare_digest(self.check, stored_check)

    def seal(self, plain: bytes, owner: str) -> bytes:
        if self._aes is None:
            return plain
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, plain, owner.encode())

    def open(self, sealed: bytes, owner: str) -> bytes:
        if self._aes is None:
            return sealed
        try:
            return self._aes.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], owner.encode())
        except (InvalidTag, ValueError) as error:
            detail = "A stored record was altered or moved to another speaker. Restore a backup."
            raise TembrError("storage_unavailable", detail) from error
