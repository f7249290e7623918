"""`tembr models import` and `tembr models pull`"""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tembr.cli.model_options import require_writable
from tembr.core.errors import TembrError

if TYPE_CHECKING:
    from tembr.core.model_file import ModelFile

app = typer.Typer()
Family = Annotated[
    Literal["wespeaker", "3dspeaker"] | None,
    typer.Option(help="The toolkit that made it. Needed unless the file states it."),
]


def _require_new(out: Path) -> None:
    require_writable(out)
    if out.exists():
        raise TembrError(
            "invalid_request",
            f"{out} exists, and may hold a calibration. Remove it or choose another --out.",
        )


def _write(file: "ModelFile", out: Path) -> None:
    file.save(out)
    provenance = file.header["provenance"]
    print(f"Wrote {out}, with embeddings of {file.header['embedding_size']} numbers.")
    if "measured" in file.header:
        print(
            f"It gives the known scores of {file.header['title']}, so it is calibrated already. "
            f"Its arithmetic: {provenance['arithmetic']}. Serve it with: tembr serve --model {out}"
        )
    else:
        print(f"It is left uncalibrated: {provenance['known_scores']}.")
        print(f"Before it can serve, run: tembr calibrate MANIFEST --model {out}")


@app.command("import")
def import_model(
    onnx_file: Path,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    family: Family = None,
) -> None:
    """Make a voiceprint model from a WeSpeaker or 3D-Speaker ONNX file."""
    _require_new(out)
    from tembr.training.pretrained.onnx_import import imported

    _write(imported(onnx_file, family, {}), out)


def _pulled(repository: str | None, file_name: str | None, family: Family) -> "ModelFile":
    from tembr.training.pretrained.hub import download, source_named

    source = source_named(repository, file_name)
    with tempfile.TemporaryDirectory() as folder:
        path, provenance = download(source, Path(folder))
        from tembr.training.pretrained.onnx_import import imported

        return imported(path, family or source.family, provenance)


def _make_default(file: "ModelFile") -> None:
    from tembr.core.voiceprint.default_model import pulled_model_path

    path = pulled_model_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file.save(path)
    except OSError as error:
        print(f"It is not the default, since {path} cannot be written ({error.strerror}).")
    else:
        print(f"{file.header['title']} is now the default for a new database. It is in {path}.")


def _set_up() -> None:
    from tembr.core.voiceprint.default_model import pulled_model_path
    from tembr.progress import remark

    if pulled_model_path().exists():
        return
    try:
        file = _pulled(None, None, None)
    except TembrError as error:
        remark(f"The built-in model will serve, and not CAM++: {error}")
        return
    if "measured" in file.header:
        _make_default(file)
    else:
        reason = file.header["provenance"]["known_scores"]
        remark(f"The built-in model will serve, and not the downloaded one: {reason}.")


@app.command()
def pull(
    repository: Annotated[str | None, typer.Argument(help="[default: that of CAM++]")] = None,
    file: Annotated[str | None, typer.Option(help="The ONNX file in it.")] = None,
    family: Family = None,
    out: Annotated[
        Path | None, typer.Option(help="The model file to write. [default: pretrained.npz]")
    ] = None,
    set_up: Annotated[
        bool,
        typer.Option(
            "--set-up", help="Only make CAM++ the default, if it is not yet and can be had."
        ),
    ] = False,
) -> None:
    """Download a pretrained network from Hugging Face. CAM++ then is the default model."""
    if set_up:
        if repository or file or family or out:
            raise TembrError("invalid_request", "--set-up takes no other option.")
        _set_up()
        return
    out = out or Path("pretrained.npz")
    _require_new(out)
    pulled = _pulled(repository, file, family)
    _write(pulled, out)
    if "measured" in pulled.header:
        _make_default(pulled)
