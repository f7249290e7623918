"""Fetches a pretrained network from Hugging Face."""

from pathlib import Path

import huggingface_hub

from tembr.core.errors import TembrError
from tembr.progress import remark


def download(repository: str, file_name: str) -> tuple[Path, dict[str, str]]:
    """The file in the hub's cache, and where it came from."""
    try:
        info = huggingface_hub.model_info(repository, timeout=30)
        licence = str((info.card_data and info.card_data.get("license")) or "not stated")
        remark(f"{repository}: licence {licence}. Its terms apply to the model file made from it.")
        path = huggingface_hub.hf_hub_download(repository, file_name, revision=info.sha)
    except Exception as error:  # the hub's client lets those of its HTTP library through
        cause = " ".join(str(error).split())
        raise TembrError(
            "invalid_model",
            f"{file_name} of {repository} cannot be downloaded ({cause}). "
            "Fetch it another way, and run `tembr models import`.",
        ) from error
    return Path(path), {"repository": repository, "revision": str(info.sha), "licence": licence}
