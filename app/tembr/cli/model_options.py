"""What the commands that work on model files have in common."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tembr.core.errors import TembrError

if TYPE_CHECKING:
    from tembr.audio.clip_reader import ClipReader
    from tembr.core.voiceprint.model import VoiceprintModel

MANIFEST_HELP = (
    "A CSV file with `path` and `speaker`, or a folder with a sub-folder for each speaker."
)
Manifest = Annotated[Path, typer.Argument(help=MANIFEST_HELP)]
Noise = Annotated[Path | None, typer.Option(help="A folder of noises to mix with the speech.")]


def require_writable(path: Path) -> None:
    """Before the long work, and not after it."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise TembrError(
            "invalid_request", f"{path} cannot be written. Name a file in a folder of yours."
        )


def voiceprint_model(path: Path | None, models_dir: Path | None) -> "VoiceprintModel":
    from tembr.core.model_file import ModelFile
    from tembr.core.voiceprint.default_model import named_model_file
    from tembr.core.voiceprint.model import VoiceprintModel

    return VoiceprintModel(
        named_model_file(path) if path else ModelFile.from_folder(models_dir, "voiceprint")
    )


def new_clip_reader(models_dir: Path | None, noise: Path | None) -> "ClipReader":
    from threadpoolctl import threadpool_limits

    from tembr.audio.clip_reader import ClipReader, read_sounds
    from tembr.core.model_file import ModelFile
    from tembr.core.sound.detector import SpeechDetector

    threadpool_limits(1)  # as in the service: these products are too small to share out
    return ClipReader(
        SpeechDetector(ModelFile.from_folder(models_dir, "speech_detector")), read_sounds(noise)
    )
