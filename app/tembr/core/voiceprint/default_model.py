"""Which voiceprint model a name means, and which one a new database gets."""

import os
from pathlib import Path

from tembr.core.model_file import ModelFile

BUILT_IN_NAME = Path("builtin")


def pulled_model_path() -> Path:
    """Where `tembr models pull` leaves the default. Only a calibrated model is put there."""
    data_home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return Path(data_home, "tembr", "pretrained.npz")


def named_model_file(name: Path) -> ModelFile:
    """What `--model` names: a file, or `builtin`."""
    if name == BUILT_IN_NAME:
        return ModelFile.from_folder(None, "voiceprint")
    return ModelFile.load(name, "voiceprint")


def default_model_file(models_dir: Path | None = None) -> ModelFile:
    """One trained into `models_dir`, else the pulled one, else the built-in. Never downloads."""
    is_trained = models_dir is not None and (models_dir / "voiceprint.npz").exists()
    # Unlike Path's, this test passes over a home folder that the service may not enter.
    if not is_trained and os.path.isfile(pulled_model_path()):
        return ModelFile.load(pulled_model_path(), "voiceprint")
    return ModelFile.from_folder(models_dir, "voiceprint")
