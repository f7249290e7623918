"""Classifiers that were fitted on stored speakers, and so must go whenever the speakers change."""

from contextlib import suppress
from pathlib import Path

from tembr.core.errors import TembrError
from tembr.core.model_file import ModelFile

_MOST_IN_MEMORY = 16


class ClassifierCache:
    """In memory and, given a folder, on disk. Files are known by their header's `made_from`."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._recent: dict[str, ModelFile] = {}

    def get(self, made_from: str) -> ModelFile | None:
        return self._recent.get(made_from) or self._saved(made_from)

    def remember(self, file: ModelFile) -> None:
        # A new dictionary each time, so that threads need no lock.
        kept = list(self._recent.items())[1 - _MOST_IN_MEMORY :]
        self._recent = {**dict(kept), file.header["made_from"]: file}

    def _saved(self, made_from: str) -> ModelFile | None:
        for path in self._paths("pairwise_*.npz"):
            with suppress(TembrError):  # damaged, or just removed
                if (file := ModelFile.load(path, "pairwise")).header["made_from"] == made_from:
                    return file
        return None

    def save(self, file: ModelFile) -> None:
        """Only inside a write transaction, or an erasure could pass just before."""
        if self._folder:
            self._folder.mkdir(0o700, exist_ok=True)
            file.save(self._folder / f"{file.header['name']}.npz", mode=0o600)

    def clear(self) -> None:
        self._recent = {}
        for path in self._paths("pairwise_*"):  # with the parts that a kill has left
            path.unlink(missing_ok=True)

    def _paths(self, pattern: str) -> list[Path]:
        return list(self._folder.glob(pattern)) if self._folder else []
