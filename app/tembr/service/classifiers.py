"""The pairwise linear classifiers: fitted on demand, cached, and kept on disk if few."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.model_file import ModelFile
from tembr.core.spectrum.features import SPECTRUM_METHODS, SpectrumMethod, SpectrumModel
from tembr.core.spectrum.pairwise import PairwiseClassifiers
from tembr.core.types import Floats
from tembr.store.store import Store
from tembr.store.transaction import StoreReader

MOST_VOTERS = 32
_MOST_CACHED = 16


@dataclass(frozen=True)
class SpeakerClassifiers:
    speaker_ids: list[str]  # in the classifiers' order
    voters: PairwiseClassifiers
    file: ModelFile


class Classifiers:
    def __init__(self, store: Store, model: SpectrumModel) -> None:
        self._store, self.model = store, model
        self._cache: dict[str, SpeakerClassifiers] = {}

    def forget(self) -> None:
        """Called within each write transaction."""
        self._cache = {}
        self._store.remove_classifier_files()

    def means(self, speaker_ids: Sequence[str], method: SpectrumMethod) -> list[Floats]:
        with self._store.reading() as reader:
            return [
                self.model.moments(
                    [each.spectra for each in reader.recordings(speaker)], method
                ).mean
                for speaker in filter(None, map(reader.speaker, speaker_ids))
            ]

    def files(self) -> list[ModelFile]:
        """The classifiers of the whole gallery, if it is small enough to have them."""
        with self._store.reading() as reader:
            everyone = [speaker.id for speaker in reader.page(limit=MOST_VOTERS + 1)]
        if not 2 <= len(everyone) <= MOST_VOTERS:
            return []
        return [
            panel.file for method in SPECTRUM_METHODS if (panel := self.panel(everyone, method))
        ]

    def panel(
        self, speaker_ids: Sequence[str], method: SpectrumMethod
    ) -> SpeakerClassifiers | None:
        """For those of the speakers who are still enrolled."""
        with self._store.reading() as reader:
            speakers = list(filter(None, map(reader.speaker, sorted(speaker_ids))))
            versions = [(speaker.serial, speaker.updated_at) for speaker in speakers]
            stamp = hashlib.sha256(
                repr((method, self.model.file.fingerprint, versions)).encode()
            ).hexdigest()
            path = self._path(reader, method, len(speakers))
            panel = self._cache.get(stamp)
            spectra = (
                []
                if panel
                else [[each.spectra for each in reader.recordings(speaker)] for speaker in speakers]
            )
        if not speakers:
            return None
        names, kept = [speaker.id for speaker in speakers], _kept(path, stamp)
        if panel is None:
            file = kept or _packed(
                PairwiseClassifiers.fit([self.model.moments(own, method) for own in spectra]),
                method,
                len(speakers),
                stamp,
            )
            panel = SpeakerClassifiers(names, PairwiseClassifiers(**file.arrays), file)
            self._cache = {**dict(list(self._cache.items())[1 - _MOST_CACHED :]), stamp: panel}
        if path and not kept:
            self._keep(panel.file, path, reader.state.stamp)
        return panel

    def _path(self, reader: StoreReader, method: SpectrumMethod, speakers: int) -> Path | None:
        folder = self._store.classifier_folder
        if folder is None or self._store.cipher.check or speakers < 2:
            return None
        is_everyone = len(reader.page(limit=speakers + 1)) == speakers
        return folder / f"pairwise_{method}.npz" if is_everyone else None

    def _keep(self, file: ModelFile, path: Path, database_stamp: str) -> None:
        # Under the writers' lock, or a deletion could pass between the check and the write.
        # The file is only a cache, so a full disk need not fail the request.
        with suppress(TembrError), self._store.writing() as writer:
            if writer.state.stamp == database_stamp:
                path.parent.mkdir(0o700, exist_ok=True)
                file.save(path, mode=0o600)


def _kept(path: Path | None, stamp: str) -> ModelFile | None:
    with suppress(TembrError):
        if path and (file := ModelFile.load(path, "pairwise")).header["made_from"] == stamp:
            return file
    return None


def _packed(
    voters: PairwiseClassifiers, method: SpectrumMethod, speakers: int, stamp: str
) -> ModelFile:
    predicted = float(np.sum(voters.predicted_errors) / max(len(voters.biases), 1))
    header = {
        "name": f"pairwise_{method}",
        "made_from": stamp,
        "provenance": {
            "data": "the enrolled speakers' spectra",
            "method": method,
            "speakers": speakers,
        },
        "measured": {"on": "the enrolments", "mean_predicted_pair_error": predicted},
    }
    return ModelFile.pack("pairwise", header, asdict(voters))
