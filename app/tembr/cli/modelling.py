"""Commands that make and measure models."""

from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tembr.cli.administer import DataDir, ModelsDir
from tembr.core.errors import TembrError

if TYPE_CHECKING:
    from tembr.audio.listener import Listener
    from tembr.core.model_file import ModelFile
    from tembr.core.voiceprint import VoiceprintModel

app = typer.Typer()
models = typer.Typer()

DEFAULT_REPOSITORY = "Wespeaker/wespeaker-voxceleb-resnet34-LM"
DEFAULT_HUB_FILE = "voxceleb_resnet34_LM.onnx"
_MANIFEST_HELP = (
    "A CSV file with `path` and `speaker`, or a folder with a sub-folder for each speaker."
)
Manifest = Annotated[Path, typer.Argument(help=_MANIFEST_HELP)]
Noise = Annotated[Path | None, typer.Option(help="A folder of noises to mix with the speech.")]
Family = Literal["wespeaker", "3dspeaker"]


class Condition(StrEnum):
    CLEAN = "clean"
    PHONE = "phone"
    NOISY = "noisy"
    SHORT = "short"
    BOTH_PHONE = "both-phone"
    BOTH_NOISY = "both-noisy"


def _require_writable(path: Path) -> None:
    """Before the long work, and not after it."""
    import os

    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise TembrError(
            "invalid_request", f"{path} cannot be written. Name a file in a folder of yours."
        )


def _voiceprint_model(path: Path | None, models_dir: Path | None) -> "VoiceprintModel":
    from tembr.core.model_file import ModelFile
    from tembr.core.voiceprint import VoiceprintModel

    return VoiceprintModel(
        ModelFile.load(path, "voiceprint")
        if path
        else ModelFile.from_folder(models_dir, "voiceprint")
    )


def _listener(models_dir: Path | None, noise: Path | None) -> "Listener":
    from threadpoolctl import threadpool_limits

    from tembr.audio.listener import Listener, read_sounds
    from tembr.core.detector import SpeechDetector
    from tembr.core.model_file import ModelFile

    threadpool_limits(1)  # as in the service: these products are too small to share out
    return Listener(
        SpeechDetector(ModelFile.from_folder(models_dir, "speech_detector")), read_sounds(noise)
    )


@app.command()
def train(
    model: Literal["all", "detector", "spectrum", "codes", "voiceprint", "gender"],
    manifest: Manifest,
    dev: Annotated[Path, typer.Option(help="Other speakers, for choices and calibration.")],
    out: Annotated[Path, typer.Option(help="The folder for the model files.")],
    noise: Noise = None,
    rooms: Annotated[Path | None, typer.Option(help="A folder of room impulse responses.")] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="For the networks. [default: as built in]")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    credits: Annotated[str, typer.Option(help="Whose data this is; kept in each file.")] = "",
) -> None:
    """Train models on your own recordings. Serve them with --models-dir."""
    from tembr.training.pipeline import Job, Pipeline

    for path in Pipeline(Job(manifest, dev, out, noise, rooms, steps, seed, credits)).run(model):
        print(f"Wrote {path}")


@app.command()
def evaluate(
    manifest: Manifest,
    model: Annotated[Path | None, typer.Option(help="A calibrated voiceprint model.")] = None,
    models_dir: ModelsDir = None,
    condition: Annotated[
        list[Condition] | None, typer.Option(help="Repeat it. [default: all]")
    ] = None,
    noise: Annotated[
        Path | None, typer.Option(help="Noises for `noisy`. [default: noise/test beside MANIFEST]")
    ] = None,
    gallery: Annotated[
        Path | None, typer.Option(help="Other speakers, to fill large galleries.")
    ] = None,
    false_accept_rate: Annotated[float, typer.Option(min=0, max=0.5)] = 0.01,
    report: Annotated[
        Path | None, typer.Option(help="Also write an HTML page with charts.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every figure, as shares of one.")
    ] = False,
) -> None:
    """Measure error rates on labelled recordings."""
    from tembr.cli import output
    from tembr.core.gender import CodeModel, FusedModel
    from tembr.core.model_file import ModelFile
    from tembr.core.spectrum import SpectrumModel
    from tembr.evaluation import protocol, tables
    from tembr.evaluation.report import report as page
    from tembr.manifest import read_manifest

    clips, fillers = read_manifest(manifest), read_manifest(gallery) if gallery else []
    if report:
        _require_writable(report)
    if noise is None and (manifest.parent / "noise/test").is_dir():
        noise = manifest.parent / "noise/test"
    conditions = [
        each.value for each in condition or Condition if noise or condition or "noisy" not in each
    ]
    if not noise and any("noisy" in name for name in conditions):
        raise TembrError("invalid_request", "The noisy conditions need --noise.")
    used = protocol.Models(
        _voiceprint_model(model, models_dir),
        FusedModel(ModelFile.from_folder(models_dir, "gender"), CodeModel.from_folder(models_dir)),
        SpectrumModel(ModelFile.from_folder(models_dir, "spectrum")),
    )
    listener = _listener(models_dir, noise)
    result = protocol.evaluate(
        clips,
        used,
        listener,
        conditions=conditions,
        false_accept_rate=false_accept_rate,
        gallery=fillers,
    )
    if as_json:
        output.print_json(result.figures)
    else:
        for grid in tables.grids(result.figures):
            output.print_table(grid.title, grid.header, grid.rows)
    if report:
        report.write_text(page(result, manifest.name), "utf-8", "replace")


@app.command()
def calibrate(
    manifest: Annotated[Path | None, typer.Argument(help=_MANIFEST_HELP)] = None,
    model: Annotated[
        Path | None, typer.Option(help="Rewritten in place. [default: a copy of the built-in]")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write here instead. [default for a copy: calibrated.npz]")
    ] = None,
    noise: Noise = None,
    from_enrolments: Annotated[
        bool,
        typer.Option(
            "--from-enrolments", help="Refit the database's thresholds from its speakers."
        ),
    ] = False,
    data_dir: DataDir = None,
    models_dir: ModelsDir = None,
) -> None:
    """Fit scores and thresholds to your own recordings."""
    if from_enrolments and not (manifest or model or out or noise):
        _refit(data_dir)
        return
    if from_enrolments or manifest is None:
        raise TembrError(
            "invalid_request",
            "Give MANIFEST, or else --from-enrolments with no file to read or write.",
        )
    from tembr.manifest import read_manifest
    from tembr.training.fit_calibration import calibrated

    target = out or model or Path("calibrated.npz")
    _require_writable(target)
    clips = read_manifest(manifest)
    file = calibrated(
        _voiceprint_model(model, models_dir), clips, _listener(models_dir, noise), manifest.name
    )
    file.save(target)
    _print_calibration(file, target)


def _print_calibration(file: "ModelFile", target: Path) -> None:
    from tembr.cli.output import print_table
    from tembr.core.calibration import DEFAULT_FALSE_ACCEPT_RATE, speakers_needed

    measured = file.header["measured"]
    print_table(
        f"On these {measured['speakers']} speakers, "
        f"at a false-accept rate of {measured['false_accept_rate']:g}",
        ["Condition", "EER", "Cllr", "Verify: owners refused", "Verify: impostors passed"],
        [
            [
                name,
                f"{row['eer']:.2%}",
                row["cllr"],
                f"{row['verify_false_reject']:.2%}",
                f"{row['verify_false_accept']:.2%}",
            ]
            for name, row in measured["conditions"].items()
        ],
    )
    finest = measured["finest_false_accept_rate"]
    print(f"\nThe finest false-accept rate that this data supports is {finest:g}.")
    if finest > DEFAULT_FALSE_ACCEPT_RATE:
        print(
            f"The default of {DEFAULT_FALSE_ACCEPT_RATE:g} takes "
            f"{speakers_needed(DEFAULT_FALSE_ACCEPT_RATE)} "
            f"speakers in one group. Until then, serving needs TEMBR_FALSE_ACCEPT_RATE={finest:g}."
        )
    print(f"Wrote {target}. Serve it with: tembr serve --model {target}")


def _refit(data_dir: Path | None) -> None:
    from tembr.service.refit import refit
    from tembr.settings import load_settings
    from tembr.store.store import Store

    settings = load_settings(data_dir=data_dir)
    with closing(Store.from_settings(settings, create=False)) as store:
        done = refit(store, settings.false_accept_rate)
    before, after = (
        tail.threshold(settings.false_accept_rate, 1).score for tail in (done.before, done.after)
    )
    print(
        f"Refitted from {done.speakers} speakers. "
        f"The threshold of /verify goes from {before:g} to {after:g}."
    )
    print(f"The finest false-accept rate that they support is {done.after.finest_rate:g}.")


def _import(path: Path, family: Family, out: Path, provenance: dict[str, str]) -> None:
    from tembr.training.pretrained import imported

    file = imported(path, family, provenance)
    file.save(out)
    print(f"Wrote {out}, with embeddings of {file.header['embedding_size']} numbers.")
    print(f"Before it can serve, run: tembr calibrate MANIFEST --model {out}")


def _require_new(out: Path) -> None:
    _require_writable(out)
    if out.exists():
        raise TembrError(
            "invalid_request",
            f"{out} exists, and may hold a calibration. Remove it or choose another --out.",
        )


@models.command("import")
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


@models.command()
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
    from tembr.training.hub import download

    path, provenance = download(repository, file)
    _import(path, family or "wespeaker", out, provenance)
