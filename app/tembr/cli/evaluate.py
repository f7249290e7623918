"""`tembr evaluate`"""

from pathlib import Path
from typing import Annotated

import typer

from tembr.cli.administer import ModelsDir
from tembr.cli.model_options import (
    Manifest,
    new_clip_reader,
    require_writable,
    voiceprint_model,
)

app = typer.Typer()


@app.command()
def evaluate(
    manifest: Manifest,
    model: Annotated[
        Path | None, typer.Option(envvar="TEMBR_MODEL", help="A calibrated voiceprint model.")
    ] = None,
    models_dir: ModelsDir = None,
    condition: Annotated[
        list[str] | None,
        typer.Option(help="Such as clean, both-room or all. Repeat it. [default: the usual six]"),
    ] = None,
    noise: Annotated[
        Path | None, typer.Option(help="Noises for `noisy`. [default: noise/test beside MANIFEST]")
    ] = None,
    gallery: Annotated[
        Path | None, typer.Option(help="Other speakers, to fill large galleries.")
    ] = None,
    guards: Annotated[
        bool, typer.Option("--guards", help="Also attack the guards, in uploads and live calls.")
    ] = False,
    false_accept_rate: Annotated[float, typer.Option(min=0, max=0.5)] = 0.01,
    report: Annotated[
        Path | None, typer.Option(help="Also write an HTML page with charts.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every figure, as shares of one.")
    ] = False,
) -> None:
    """Measure error rates on labelled recordings."""
    from tembr.audio.clip_reader import read_sounds
    from tembr.audio.conditions import conditions_named
    from tembr.audio.replays import Replayer
    from tembr.cli import output
    from tembr.core.gender.model import CodeModel, FusedModel
    from tembr.core.model_file import ModelFile
    from tembr.core.spectrum.features import SpectrumModel
    from tembr.evaluation import protocol, tables
    from tembr.manifest import read_manifest

    clips, fillers = read_manifest(manifest), read_manifest(gallery) if gallery else []
    if report:
        require_writable(report)
    if noise is None and (manifest.parent / "noise/test").is_dir():
        noise = manifest.parent / "noise/test"
    clip_reader = new_clip_reader(models_dir, noise)
    conditions = conditions_named(condition or [], clip_reader.noises)
    network, coder = voiceprint_model(model, models_dir), CodeModel.from_folder(models_dir)
    used = protocol.Models(
        network,
        FusedModel(ModelFile.from_folder(models_dir, "gender"), coder, network),
        SpectrumModel(ModelFile.from_folder(models_dir, "spectrum")),
    )
    folders = (manifest.parent / name for name in ("rooms", "loudspeakers"))
    responses = [read_sounds(each if guards and each.is_dir() else None) for each in folders]
    result = protocol.evaluate(
        clips,
        used,
        clip_reader,
        conditions=conditions,
        false_accept_rate=false_accept_rate,
        gallery=fillers,
        replayer=Replayer(clip_reader.noises, *responses) if guards else None,
    )
    if as_json:
        output.print_json(result.figures.as_json())
    else:
        for grid in tables.grids(result.figures):
            output.print_table(grid.title, grid.header, grid.rows)
    if report:
        from tembr.evaluation.report import report as page

        report.write_text(page(result, manifest.name), "utf-8", "replace")
