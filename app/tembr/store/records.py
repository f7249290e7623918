"""What is kept of a speaker, and its form as bytes. Audio is never kept."""

import json
import struct
from dataclasses import asdict, dataclass

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.sound.quality import Quality
from tembr.core.spectrum.features import SPECTRA_VERSION, Spectra
from tembr.core.types import Floats
from tembr.core.voiceprint.voiceprint import Voiceprint

_FLOAT = np.dtype("<f4")
_SUMMARY = struct.Struct("<3d")
# Read as the seconds of speech with which format 1 begins, these bytes are over 10³⁰⁰.
_WITH_DECOYS = b"decoys\xff\x7e"


@dataclass(frozen=True)
class StoredRecording:
    embedding: Floats
    spectra: Spectra
    quality: Quality
    digest: str
    truncated: bool
    created_at: float
    decoys: Floats | None = None  # format 1 has none

    @property
    def voiceprint(self) -> Voiceprint:
        return Voiceprint.of(self.embedding, self.quality, self.decoys)

    def to_bytes(self) -> bytes:
        """A line of JSON, then the embedding, spectra and decoys as little-endian floats."""
        decoys = () if self.decoys is None else self.decoys
        arrays = (self.embedding, self.spectra.published, self.spectra.bands, *decoys)
        header = {
            "sizes": [len(array) for array in arrays],
            "spectra_version": SPECTRA_VERSION,
            "quality": asdict(self.quality),
            "digest": self.digest,
            "truncated": self.truncated,
        }
        return json.dumps(header).encode() + b"\n" + np.concatenate(arrays).astype(_FLOAT).tobytes()

    @classmethod
    def from_bytes(cls, content: bytes, created_at: float) -> "StoredRecording":
        line, _, numbers = content.partition(b"\n")
        header = json.loads(line)
        if header["spectra_version"] != SPECTRA_VERSION:
            detail = "A recording was stored with the spectra of a later release: upgrade Tembr."
            raise TembrError("storage_unavailable", detail)
        embedding, published, bands, *decoys = np.split(
            np.frombuffer(numbers, _FLOAT), np.cumsum(header["sizes"])[:-1]
        )
        spectra, quality = Spectra(published, bands), Quality(**header["quality"])
        return cls(
            embedding,
            spectra,
            quality,
            header["digest"],
            header["truncated"],
            created_at,
            np.array(decoys) if decoys else None,
        )


@dataclass(frozen=True)
class StoredSpeaker:
    id: str
    serial: int
    created_at: float
    updated_at: float
    recordings: int
    voiceprint: Voiceprint  # of the recordings joined, so that a start need not read them all


def voiceprint_to_bytes(joined: Voiceprint) -> bytes:
    summary = _SUMMARY.pack(joined.speech_seconds, joined.narrow_share, joined.snr_db)
    plain = summary + joined.embedding.astype(_FLOAT).tobytes()
    if joined.decoys is None:
        return plain
    return _WITH_DECOYS + plain + joined.decoys.astype(_FLOAT).tobytes()


def voiceprint_from_bytes(content: bytes) -> Voiceprint:
    plain = content.removeprefix(_WITH_DECOYS)
    numbers = np.frombuffer(plain, _FLOAT, offset=_SUMMARY.size)
    vectors = numbers.reshape(3 if len(plain) < len(content) else 1, -1)
    seconds, narrow_share, snr_db = _SUMMARY.unpack_from(plain)
    decoys = vectors[1:] if len(vectors) > 1 else None
    return Voiceprint(vectors[0], seconds, narrow_share, snr_db, decoys)
