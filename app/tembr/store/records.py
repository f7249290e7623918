"""What is kept of a speaker, and its form as bytes. Audio is never kept."""

import hashlib
import json
import re
import secrets
import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from tembr.core.decisions import Kind
from tembr.core.errors import TembrError
from tembr.core.sound.quality import Quality
from tembr.core.spectrum.features import SPECTRA_VERSION, Spectra
from tembr.core.types import Floats
from tembr.core.voiceprint.fingerprint import Fingerprint
from tembr.core.voiceprint.voiceprint import Voiceprint

_RECORDING_ID = re.compile("[0-7][0-9a-f]{31}")
_FLOAT = np.dtype("<f4")
_SUMMARY = struct.Struct("<3d")
# Read as the seconds of speech with which format 1 begins, these bytes are over 10³⁰⁰.
_WITH_DECOYS = b"decoys\xff\x7e"


def _vectors(voiceprint: Voiceprint) -> Floats:
    """The embedding, then any decoys."""
    decoys = () if voiceprint.decoys is None else voiceprint.decoys
    return np.array([voiceprint.embedding, *decoys], _FLOAT)


def _decoys(vectors: Floats) -> Floats | None:
    return vectors[1:] if len(vectors) > 1 else None


@dataclass(frozen=True, eq=False)
class StoredRecording:
    voiceprints: Mapping[str, Voiceprint]  # by graph id
    spectra: Spectra
    quality: Quality
    digest: str
    truncated: bool
    created_at: float
    fingerprint: Fingerprint | None = None  # format 1 has none
    batch: int = 0  # those that came together have one number, and later ones a higher
    from_login: bool = False

    def to_bytes(self) -> bytes:
        """A line of JSON, then vectors and spectra as little-endian floats, and the fingerprint."""
        vectors = {graph_id: _vectors(each) for graph_id, each in self.voiceprints.items()}
        arrays = (*map(np.ravel, vectors.values()), self.spectra.published, self.spectra.bands)
        header = {
            "sizes": [len(array) for array in arrays],
            "vectors": {graph_id: len(each) for graph_id, each in vectors.items()},
            "spectra_version": SPECTRA_VERSION,
            "quality": vars(self.quality),
            "digest": self.digest,
            "truncated": self.truncated,
            "batch": self.batch,
            "from_login": self.from_login,
        }
        numbers = np.concatenate(arrays).astype(_FLOAT).tobytes()
        fingerprint = self.fingerprint.to_bytes() if self.fingerprint else b""
        return json.dumps(header).encode() + b"\n" + numbers + fingerprint

    @classmethod
    def from_bytes(cls, content: bytes, created_at: float, graph_id: str) -> "StoredRecording":
        """`graph_id` is for format 1, which has one embedding and does not name its model."""
        line, _, body = content.partition(b"\n")
        header = {"vectors": {graph_id: 1}, "batch": 0, "from_login": False, **json.loads(line)}
        if header["spectra_version"] != SPECTRA_VERSION:
            detail = "A recording was stored with the spectra of a later release: upgrade Tembr."
            raise TembrError("storage_unavailable", detail)
        numbers = np.frombuffer(body, _FLOAT, sum(header["sizes"]))
        ends = pairwise(accumulate(header["sizes"], initial=0))
        *flat, published, bands = (numbers[start:end] for start, end in ends)
        quality, voiceprints = Quality(**header["quality"]), {}
        for (name, count), own in zip(header["vectors"].items(), flat, strict=True):
            vectors = own.reshape(count, -1)
            voiceprints[name] = Voiceprint.of(vectors[0], quality, _decoys(vectors))
        fingerprint = body[numbers.nbytes :]
        return cls(
            voiceprints,
            Spectra(published, bands),
            quality,
            header["digest"],
            header["truncated"],
            created_at,
            Fingerprint.from_bytes(fingerprint) if fingerprint else None,
            header["batch"],
            header["from_login"],
        )


def joined_voiceprints(
    recordings: Sequence[StoredRecording], graph_ids: Collection[str]
) -> dict[str, Voiceprint]:
    """For those of the models that have heard any of the recordings."""
    heard = {
        graph_id: [
            each.voiceprints[graph_id] for each in recordings if graph_id in each.voiceprints
        ]
        for graph_id in graph_ids
    }
    return {graph_id: Voiceprint.joined(own) for graph_id, own in heard.items() if own}


@dataclass(frozen=True)
class Standing:
    """What requests change of a speaker. It takes no part in the log of changes."""

    idle_since: float
    matched_at: float | None = None
    failures: int = 0  # since the last match or lockout
    lockouts: int = 0  # since the last match
    locked_until: float = 0


@dataclass(frozen=True)
class StoredSpeaker:
    id: str
    serial: int
    created_at: float
    updated_at: float
    recordings: int
    kind: Kind
    graph_id: str  # of the model that judges them
    voiceprint: Voiceprint  # under that model, of the recordings joined
    standing: Standing
    consent_reference: str | None = None

    @classmethod
    def new(
        cls, speaker_id: str, recordings: Sequence[StoredRecording], graph_id: str, now: float
    ) -> "StoredSpeaker":
        joined = joined_voiceprints(recordings, [graph_id])[graph_id]
        serial, count = secrets.randbits(63), len(recordings)
        return cls(speaker_id, serial, now, now, count, "customer", graph_id, joined, Standing(now))

    @property
    def version(self) -> tuple[int, float, str]:
        """Changes with their voiceprint."""
        return self.serial, self.updated_at, self.graph_id

    def holding(
        self, recordings: Sequence[StoredRecording], graph_ids: Sequence[str]
    ) -> "StoredSpeaker":
        """Judged by the first of the models under which the recordings make them ready."""
        joined = joined_voiceprints(recordings, graph_ids)
        graph_id = max(joined, key=lambda each: joined[each].ready)
        return replace(
            self, recordings=len(recordings), graph_id=graph_id, voiceprint=joined[graph_id]
        )

    def recording_id(self, recording: StoredRecording) -> str:
        """It begins with the serial, so that it needs no index."""
        own = hashlib.sha256(f"{self.serial} {recording.digest}".encode()).hexdigest()
        return f"{self.serial:016x}{own[:16]}"

    @staticmethod
    def serials_in(recording_id: str) -> list[int]:
        """One, or none if this is no recording's id."""
        return [int(recording_id[:16], 16)] if _RECORDING_ID.fullmatch(recording_id) else []


def voiceprint_to_bytes(joined: Voiceprint) -> bytes:
    summary = _SUMMARY.pack(joined.speech_seconds, joined.narrow_share, joined.snr_db)
    mark = b"" if joined.decoys is None else _WITH_DECOYS
    return mark + summary + _vectors(joined).tobytes()


def voiceprint_from_bytes(content: bytes) -> Voiceprint:
    plain = content.removeprefix(_WITH_DECOYS)
    numbers = np.frombuffer(plain, _FLOAT, offset=_SUMMARY.size)
    vectors = numbers.reshape(3 if len(plain) < len(content) else 1, -1)
    seconds, narrow_share, snr_db = _SUMMARY.unpack_from(plain)
    return Voiceprint(vectors[0], seconds, narrow_share, snr_db, _decoys(vectors))
