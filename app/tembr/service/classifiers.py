"""The pairwise linear classifiers: fitted on demand, and left in the store's cache."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.model_file import ModelFile
from tembr.core.spectrum.features import SPECTRUM_METHODS, SpectrumMethod, SpectrumModel
from tembr.core.spectrum.pairwise import PairwiseClassifiers
from tembr.core.types import Floats
from tembr.store.reader import CUSTOMERS, DatabaseState, StoreReader
from tembr.store.store import Store

MOST_VOTERS = 32


@dataclass(frozen=True)
class SpeakerClassifiers:
    speaker_ids: list[str]  # in the classifiers' order
    voters: PairwiseClassifiers
    file: ModelFile


class Classifiers:
    def __init__(self, store: Store, model: SpectrumModel) -> None:
        self._store, self.model = store, model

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
            everyone = [speaker.id for speaker in reader.page("", MOST_VOTERS + 1, CUSTOMERS)]
        if not 2 <= len(everyone) <= MOST_VOTERS:
            return []
        fitted = (self.of_speakers(everyone, method) for method in SPECTRUM_METHODS)
        return [classifiers.file for classifiers in fitted if classifiers]

    def of_speakers(
        self, speaker_ids: Sequence[str], method: SpectrumMethod
    ) -> SpeakerClassifiers | None:
        """For those of the speakers who are still enrolled."""
        cache = self._store.classifiers
        with self._store.reading() as reader:
            speakers = reader.with_ids(speaker_ids)
            if not speakers:
                return None
            versions = [(speaker.serial, speaker.updated_at) for speaker in speakers]
            made_from = hashlib.sha256(
                repr((method, self.model.file.fingerprint, versions)).encode()
            ).hexdigest()
            file = cache.get(made_from)
            recordings = [] if file else reader.recordings_of(speakers)
            belongs_on_disk = _belongs_on_disk(reader, len(speakers))
        if file is None:
            spectra = [[each.spectra for each in own] for own in recordings]
            voters = PairwiseClassifiers.fit([self.model.moments(own, method) for own in spectra])
            file = _packed(voters, method, len(speakers), made_from)
            if belongs_on_disk:
                self._save(file, reader.state)
        cache.remember(file)
        ids = [speaker.id for speaker in speakers]
        return SpeakerClassifiers(ids, PairwiseClassifiers(**file.arrays), file)

    def _save(self, file: ModelFile, fitted_at: DatabaseState) -> None:
        # The file is only a cache, so a full disk need not fail the request.
        with suppress(TembrError), self._store.writing() as writer:
            if writer.state == fitted_at:
                self._store.classifiers.save(file)


def _belongs_on_disk(reader: StoreReader, speakers: int) -> bool:
    """Files are not encrypted, and are kept of the whole gallery only."""
    is_everyone = len(reader.page("", speakers + 1, CUSTOMERS)) == speakers
    return is_everyone and speakers >= 2 and not reader.cipher.check


def _packed(
    voters: PairwiseClassifiers, method: SpectrumMethod, speakers: int, made_from: str
) -> ModelFile:
    predicted = float(np.sum(voters.predicted_errors) / max(len(voters.biases), 1))
    header = {
        "name": f"pairwise_{method}",
        "made_from": made_from,
        "provenance": {
            "data": "the enrolled speakers' spectra",
            "method": method,
            "speakers": speakers,
        },
        "measured": {"on": "the enrolments", "mean_predicted_pair_error": predicted},
    }
    return ModelFile.pack("pairwise", header, asdict(voters))
