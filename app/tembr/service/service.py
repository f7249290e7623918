"""Puts the models, the store and the use cases together."""

import logging

from tembr import replies
from tembr.audio.reader import AudioReader
from tembr.core.gender.model import CodeModel, FusedModel
from tembr.core.model_file import ModelFile
from tembr.core.sound.detector import SpeechDetector
from tembr.core.spectrum.features import SpectrumModel
from tembr.core.voiceprint.calibration import Calibration
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.service import describe
from tembr.service.classifiers import Classifiers
from tembr.service.enrolment import Enrolment
from tembr.service.erasing import Erasing
from tembr.service.gender import Gender
from tembr.service.listing import Listing
from tembr.service.mirror import Mirror
from tembr.service.recognition import Recognition
from tembr.service.upkeep import Upkeep
from tembr.settings import Settings
from tembr.store import rekey
from tembr.store.database import LONG_WAIT_SECONDS
from tembr.store.store import Store

_log = logging.getLogger(__name__)


def _chosen_model(settings: Settings) -> VoiceprintModel | None:
    own = settings.models_dir and settings.models_dir / "voiceprint.npz"
    path = settings.model or (own if own and own.exists() else None)
    if path is None:
        return None
    model = VoiceprintModel(ModelFile.load(path, "voiceprint"))
    model.calibration  # noqa: B018 (raises for a model that has none)
    return model


def _settle_model(store: Store, chosen: VoiceprintModel | None, false_accept_rate: float) -> None:
    """The database keeps its model through upgrades, unless the operator names another."""
    with store.writing(LONG_WAIT_SECONDS) as writer:
        if chosen is None:
            if writer.state.graph_id is None:
                writer.set_model(VoiceprintModel(ModelFile.from_folder(None, "voiceprint")))
        elif chosen.file.fingerprint != writer.state.model_fingerprint:
            stored = writer.model_file()
            # A restart with the same --model must not undo `calibrate --from-enrolments`.
            # The refits of 0.1.0, which have no `before_refit`, could lower thresholds, and do go.
            header = stored.header if stored else {}
            if "before_refit" in header and header["refitted_from"] == chosen.file.fingerprint:
                _log.info("keeping the thresholds that were refitted from the enrolments")
            else:
                writer.set_model(chosen)
        # Inside the transaction, so that a refused start changes nothing.
        if settled := writer.model_file():
            Calibration.from_file(settled).impostors.require(false_accept_rate)


class Service:
    def __init__(self, settings: Settings) -> None:
        # Models come first, so that a bad one stops the start before the database is touched.
        folder, chosen = settings.models_dir, _chosen_model(settings)
        detector = SpeechDetector(ModelFile.from_folder(folder, "speech_detector"))
        spectrum = SpectrumModel(ModelFile.from_folder(folder, "spectrum"))
        coder = CodeModel.from_folder(folder)
        fused = FusedModel(ModelFile.from_folder(folder, "gender"), coder)
        self._files = [detector.file, spectrum.file, coder.ubm_file, coder.file, fused.file]
        self.store = Store.from_settings(settings, create=True)
        try:
            _settle_model(self.store, chosen, settings.false_accept_rate)
            if rekey.is_unfinished(self.store):
                _log.warning("`tembr encrypt` has not finished; if it was killed, run it again")
            self.mirror = Mirror(self.store)
        except BaseException:
            self.store.close()
            raise
        reader = AudioReader(detector, settings.max_audio_minutes * 60)
        self._classifiers = Classifiers(self.store, spectrum)
        self.enrolment = Enrolment(self.store, self.mirror, reader)
        self.listing, self.erasing = Listing(self.store), Erasing(self.store)
        self.recognition = Recognition(
            self.mirror, reader, self._classifiers, settings.false_accept_rate
        )
        self.gender = Gender(reader, fused)
        self._upkeep = Upkeep(self.store, self.mirror)

    def close(self) -> None:
        self._upkeep.close()
        self.mirror.close()
        self.store.close()

    def models(self) -> replies.ModelList:
        files = [self.mirror.model().file, *self._files, *self._classifiers.files()]
        return replies.ModelList(models=[describe.model(file) for file in files])
