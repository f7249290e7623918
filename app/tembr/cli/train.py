"""`tembr train`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tembr.cli.model_options import (
    Manifest,
    Noise,
)

app = typer.Typer()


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
