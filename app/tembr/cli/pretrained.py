"""`tembr models import` and `tembr models pull`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tembr.cli.model_options import (
    require_writable,
)
from tembr.core.errors import TembrError

app = typer.Typer()
DEFAULT_REPOSITORY = "Wespeaker/wespeaker-voxceleb-resnet34-LM"
DEFAULT_HUB_FILE = "voxceleb_resnet34_LM.onnx"
Family = Literal["wespeaker", "3dspeaker"]


def _import(path: Path, family: Family, out: Path, provenance: dict[str, str]) -> None:
    from tembr.training.voiceprint.pretrained import imported

    file = imported(path, family, provenance)
    file.save(out)
    print(f"Wrote {out}, with embeddings of {file.header['embedding_size']} numbers.")
    print(f"Before it can serve, run: tembr calibrate MANIFEST --model {out}")


def _require_new(out: Path) -> None:
    require_writable(out)
    if out.exists():
        raise TembrError(
            "invalid_request",
            f"{out} exists, and may hold a calibration. Remove it or choose another --out.",
        )


@app.command("import")
def import_model(
    onnx_file: Path,
    family: Annotated[
        Family, typer.Option(help="The toolkit that made it, which sets the features.")
    ],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
) -> None:
    """Make a voiceprint model from a WeSpeaker or 3D-Speaker ONNX file."""
    _require_new(out)
    _import(onnx_file, family, out, {})


@app.command()
def pull(
    repository: Annotated[str, typer.Argument()] = DEFAULT_REPOSITORY,
    file: Annotated[str, typer.Option(help="The ONNX file in it.")] = DEFAULT_HUB_FILE,
    family: Annotated[Family | None, typer.Option(help="Needed for any other repository.")] = None,
    out: Annotated[Path, typer.Option(help="The model file to write.")] = Path("pretrained.npz"),
) -> None:
    """Download a pretrained network from Hugging Face, and import it."""
    if family is None and repository != DEFAULT_REPOSITORY:
        raise TembrError(
            "invalid_request", "Give --family: a wrong guess would cost accuracy unseen."
        )
    _require_new(out)
    from tembr.training.voiceprint.hub import download

    path, provenance = download(repository, file)
    _import(path, family or "wespeaker", out, provenance)
