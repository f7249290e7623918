"""Which voiceprint model a start gives to new speakers."""

import logging

from tembr.core.model_file import ModelFile
from tembr.core.voiceprint.default_model import default_model_file, named_model_file
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.service import describe
from tembr.service.roster import stored_models
from tembr.settings import Settings
from tembr.store.database import LONG_WAIT_SECONDS
from tembr.store.store import Store

_log = logging.getLogger(__name__)


def named_model(settings: Settings) -> VoiceprintModel | None:
    own = settings.models_dir and settings.models_dir / "voiceprint.npz"
    path = settings.model or (own if own and own.exists() else None)
    if path is None:
        return None
    model = VoiceprintModel(named_model_file(path))
    model.calibration  # noqa: B018 (raises for a model that has none)
    return model


def _is_refit_of(stored: ModelFile, named: ModelFile) -> bool:
    """The refits of 0.1.0 have no `before_refit`. They could lower thresholds, and do not count."""
    return "before_refit" in stored.header and stored.header["refitted_from"] == named.fingerprint


def settle_models(
    store: Store, named: VoiceprintModel | None, network: VoiceprintModel, false_accept_rate: float
) -> dict[str, VoiceprintModel]:
    """The database keeps its model through upgrades, unless the operator names another."""
    with store.writing(LONG_WAIT_SECONDS) as writer:
        if not named and writer.state.graph_id is None:
            named = VoiceprintModel(default_model_file(), network)
        if named and named.file.fingerprint != writer.state.model_fingerprint:
            stored = writer.model_file(named.graph_id)
            # A restart with the same --model must not undo `calibrate --from-enrolments`.
            if stored and _is_refit_of(stored, named.file):
                _log.info("keeping the thresholds that were refitted from the enrolments")
                named = VoiceprintModel(stored, named)
            if not stored or named.file is not stored or named.graph_id != writer.state.graph_id:
                writer.set_model(named)
        models = stored_models(writer, {each.graph_id: each for each in (network, named) if each})
        # Inside the transaction, so that a refused start changes nothing.
        for model in models.values():
            model.calibration.impostors.require(false_accept_rate)
    for place, model in enumerate(models.values()):
        role = "judges the speakers who have not moved yet" if place else "answers"
        _log.info("the voiceprint model %s %s", describe.in_a_line(model.file), role)
    return models
