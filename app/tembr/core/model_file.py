"""The `.npz` container of every trained parameter: arrays, and a JSON header about them."""

import hashlib
import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tembr.core.atomic_file import replacing
from tembr.core.errors import TembrError

FORMAT_VERSION = 2
BUILT_IN_FOLDER = Path(str(resources.files("tembr.models")))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns whatever a damaged file makes a library raise into an error that names the file."""
    try:
        yield
    except TembrError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        detail = f"The model file {name} cannot be read ({cause}). Replace it with a good copy."
        raise TembrError("invalid_model", detail) from error


@dataclass(frozen=True, eq=False)
class ModelFile:
    name: str
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
    content: bytes
    fingerprint: str  # the SHA-256 of `content`

    @classmethod
    def pack(cls, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        # A file that is changed keeps its format, so that changing it back gives the same bytes.
        version = header.get("format_version", FORMAT_VERSION)
        text = json.dumps({**header, "kind": kind, "format_version": version})
        buffer = io.BytesIO()
        np.savez_compressed(buffer, header=np.frombuffer(text.encode(), np.uint8), **arrays)
        return cls.parse(buffer.getvalue(), f"{kind}.npz", kind)

    @classmethod
    def parse(cls, content: bytes, name: str, kind: str) -> Self:
        with reading(name), np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as npz:
            arrays = {key: npz[key] for key in npz.files}
            header = json.loads(arrays.pop("header").tobytes())
            if header["format_version"] > FORMAT_VERSION:
                raise TembrError("invalid_model", f"{name} is from a later release: upgrade Tembr.")
            if header["kind"] != kind:
                detail = f"{name} holds a {header['kind']} model, but a {kind} model is needed."
                raise TembrError("invalid_model", detail)
        return cls(name, header, arrays, content, hashlib.sha256(content).hexdigest())

    @classmethod
    def load(cls, path: Path, kind: str) -> Self:
        with reading(str(path)):
            return cls.parse(path.read_bytes(), str(path), kind)

    @classmethod
    def from_folder(cls, folder: Path | None, kind: str) -> Self:
        """`KIND.npz` of a user's folder of models, or the built-in one if it has none."""
        if folder is not None and not folder.is_dir():
            raise TembrError("invalid_model", f"There is no folder of models at {folder}.")
        name = f"{kind}.npz"
        own = folder is not None and (folder / name).exists()
        return cls.load((folder if folder and own else BUILT_IN_FOLDER) / name, kind)

    def changed(self, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        return self.pack(self.header["kind"], {**self.header, **header}, {**self.arrays, **arrays})

    def save(self, path: Path, *, mode: int = 0o644) -> None:
        with replacing(path) as temporary:
            temporary.write_bytes(self.content)
            temporary.chmod(mode)
