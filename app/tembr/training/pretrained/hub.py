"""Fetches a pretrained network from Hugging Face, or from the mirror that HF_ENDPOINT names."""

import hashlib
import logging
import queue
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import huggingface_hub
import huggingface_hub.constants

from tembr.core.errors import TembrError
from tembr.progress import remark

# With the start of the program, a hub that is silent is given up within ten seconds.
_ANSWER_SECONDS = 5
_THE_HUB = "https://huggingface.co"


@dataclass(frozen=True)
class Source:
    """A file on the hub, and what is known of it beforehand."""

    repository: str
    file_name: str
    family: Literal["wespeaker", "3dspeaker"] | None = None
    revision: str | None = None
    licence: str | None = None
    sha256: str | None = None


CAMPPLUS = Source(
    "csukuangfj/speaker-embedding-models",
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    "3dspeaker",
    revision="0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    licence="Apache-2.0",  # 3D-Speaker's; the repository holds many models, and states none
    sha256="aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
)
_WESPEAKER = Source(
    "Wespeaker/wespeaker-voxceleb-resnet34-LM", "voxceleb_resnet34_LM.onnx", "wespeaker"
)


def source_named(repository: str | None, file_name: str | None) -> Source:
    repository = repository or CAMPPLUS.repository
    for known in (CAMPPLUS, _WESPEAKER):
        if repository == known.repository and file_name in (None, known.file_name):
            return known
    if file_name is None:
        raise TembrError("invalid_request", f"Give --file: the ONNX file in {repository}.")
    return Source(
        repository, file_name, "wespeaker" if repository == _WESPEAKER.repository else None
    )


def _asked(source: Source) -> Source:
    """With its revision and licence. A pinned file is only asked for, to see that it is there."""
    if source.revision:
        url = huggingface_hub.hf_hub_url(
            source.repository, source.file_name, revision=source.revision
        )
        huggingface_hub.get_hf_file_metadata(url)
        return source
    info = huggingface_hub.model_info(source.repository)
    licence = (info.card_data and info.card_data.get("license")) or "not stated"
    return replace(source, revision=info.sha, licence=str(licence))


def _asked_in_time(source: Source) -> Source:
    """In a thread that may be left behind, since no timeout of the client covers DNS."""
    answers: queue.Queue[Source | Exception] = queue.Queue()

    def ask() -> None:
        try:
            answers.put(_asked(source))
        except Exception as error:
            answers.put(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        answer = answers.get(timeout=_ANSWER_SECONDS)
    except queue.Empty:
        raise TimeoutError(f"the hub gave no answer in {_ANSWER_SECONDS} seconds") from None
    if isinstance(answer, Exception):
        raise answer
    return answer


def _checksum_finding(path: Path, pinned: str) -> str:
    """A mirror may hold its own export of the same weights, which the known scores then judge."""
    found = hashlib.sha256(path.read_bytes()).hexdigest()
    if found == pinned:
        return "as pinned"
    differs = f"The SHA-256 checksum of {path.name} is {found}, and not the pinned {pinned}."
    if huggingface_hub.constants.ENDPOINT == _THE_HUB:
        raise TembrError("invalid_model", f"{differs} It was damaged or changed on its way.")
    remark(f"{differs} So this mirror's file is not the published one: use it if you trust it.")
    return f"differs from the pinned {pinned}"


def download(source: Source, folder: Path) -> tuple[Path, dict[str, str]]:
    """The file, somewhere in `folder`, and where it came from."""
    huggingface_hub.logging.set_verbosity(logging.ERROR)
    try:
        source = _asked_in_time(source)
        remark(
            f"{source.file_name} of {source.repository}: licence {source.licence}. "
            "Its terms apply to the model file made from it."
        )
        path = huggingface_hub.hf_hub_download(
            source.repository, source.file_name, revision=source.revision, cache_dir=folder
        )
    except Exception as error:  # the hub's client lets those of its HTTP library through
        cause = " ".join(str(error).split())
        raise TembrError(
            "invalid_model",
            f"{source.file_name} of {source.repository} cannot be downloaded ({cause}). "
            "Fetch it another way, and run `tembr models import`.",
        ) from error
    provenance = {
        name: str(getattr(source, name)) for name in ("repository", "revision", "licence")
    }
    if source.sha256:
        provenance["checksum"] = _checksum_finding(Path(path), source.sha256)
    return Path(path), provenance
