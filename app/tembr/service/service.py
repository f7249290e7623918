"""Puts the models, the store and the use cases together."""

import logging
import time

from tembr import replies
from tembr.audio.reader import AudioReader
from tembr.core.gender.model import CodeModel, FusedModel
from tembr.core.model_file import ModelFile
from tembr.core.sound.detector import SpeechDetector
from tembr.core.spectrum.features import SpectrumModel
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.service import describe
from tembr.service.attempts import RETRY_NS, Attempts
from tembr.service.audit import Audit
from tembr.service.calls.sessions import Sessions
from tembr.service.choice_of_model import named_model, settle_models
from tembr.service.claims import Claims
from tembr.service.classifiers import Classifiers
from tembr.service.customers import CustomerMirror
from tembr.service.enrolment import Enrolment
from tembr.service.erasing import Erasing
from tembr.service.gender import Gender
from tembr.service.identification import Identification
from tembr.service.listing import Listing
from tembr.service.moving import Moving
from tembr.service.roster import RosterMirror
from tembr.service.upkeep import Chore, Upkeep, prune_some
from tembr.service.verification import Verification
from tembr.settings import DAY_SECONDS, Settings
from tembr.store import rekey
from tembr.store.journal import ANSWERS, EVENTS
from tembr.store.reader import SpeakerFilter
from tembr.store.store import Store

_log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings, *, chooses_model: bool = True) -> None:
        # Models come first, so that a bad one stops the start before the database is touched.
        folder, rate = settings.models_dir, settings.false_accept_rate
        named = named_model(settings) if chooses_model else None
        network = VoiceprintModel(ModelFile.from_folder(None, "voiceprint"), named)
        detector = SpeechDetector(ModelFile.from_folder(folder, "speech_detector"))
        spectrum = SpectrumModel(ModelFile.from_folder(folder, "spectrum"))
        coder = CodeModel.from_folder(folder)
        fused = FusedModel(ModelFile.from_folder(folder, "gender"), coder, network)
        self._files = [detector.file, spectrum.file, coder.ubm_file, coder.file, fused.file]
        store = self.store = Store.from_settings(settings, create=True)
        try:
            self.rosters = rosters = RosterMirror(store, settle_models(store, named, network, rate))
            if rekey.is_unfinished(store):
                _log.warning("`tembr encrypt` has not finished; if it was killed, run it again")
            self.customers = customers = CustomerMirror(store, rosters)
        except BaseException:
            store.close()
            raise
        reader = AudioReader(detector, settings.max_audio_minutes * 60)
        attempts = Attempts(settings.max_failed_attempts)
        self._audit = audit = Audit(store, rosters, settings.history_days * DAY_SECONDS)
        claims = Claims(store, rosters, network, rate, attempts, audit, Moving(store, audit))
        self._classifiers = Classifiers(store, spectrum)
        self.enrolment = Enrolment(
            store, rosters, customers, reader, network, rate, attempts, audit
        )
        self.verification = Verification(reader, claims)
        self.identification = Identification(reader, claims, customers, self._classifiers)
        self.listing, self.erasing = Listing(store, attempts, audit), Erasing(store, audit)
        self.gender = Gender(reader, network, rosters, fused)
        self.sessions = Sessions(detector, claims, self.identification, self.enrolment)
        self._upkeep = Upkeep(self._chores(settings))

    def _chores(self, settings: Settings) -> list[Chore]:
        store = self.store
        chores = [
            # This drops erased speakers from memory, and keeps the process within the log.
            Chore(self.catch_up),
            Chore(lambda: prune_some(store, ANSWERS, time.time_ns() - RETRY_NS)),
            Chore(self.sessions.prune_some, 60),
            Chore(lambda: prune_some(store, EVENTS, self._audit.oldest_kept_ns)),
        ]
        if days := settings.expire_after_days:
            seconds = days * DAY_SECONDS
            chores.append(Chore(lambda: self.erasing.expire_some(seconds), min(seconds / 10, 3600)))
        return [*chores, Chore(store.tidy)]

    def close(self) -> None:
        self._upkeep.close()
        self.customers.close()
        self.store.close()

    def catch_up(self) -> None:
        """Raises unless every kind of request can be answered."""
        self.customers.current(self.rosters.current().state)

    def speakers_by_model(self) -> dict[str, int]:
        """As last seen, by fingerprint."""
        roster = self.rosters.last_seen
        galleries = self.customers.last_seen, roster.staff_gallery, roster.watchlist
        return {
            fingerprint: sum(gallery.sizes().get(graph_id, 0) for gallery in galleries)
            for graph_id, fingerprint in roster.state.models.items()
        }

    def models(self) -> replies.ModelList:
        roster = self.rosters.current()
        with self.store.reading() as reader:
            listed = [
                describe.model(model.file).model_copy(
                    update={
                        "speakers": reader.count(SpeakerFilter(graph_ids=[graph_id])),
                        "is_former": model is not roster.model,
                    }
                )
                for graph_id, model in roster.models.items()
            ]
        others = map(describe.model, [*self._files, *self._classifiers.files()])
        return replies.ModelList(models=[*listed, *others])
