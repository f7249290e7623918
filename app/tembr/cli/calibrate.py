"""`tembr calibrate`"""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tembr.cli.administer import DataDir, ModelsDir
from tembr.cli.model_options import (
    MANIFEST_HELP,
    Noise,
    new_clip_reader,
    require_writable,
    voiceprint_model,
)
from tembr.core.errors import TembrError

if TYPE_CHECKING:
    from tembr.core.model_file import ModelFile
    from tembr.service.refit import Refit

app = typer.Typer()


@app.command()
def calibrate(
    manifest: Annotated[Path | None, typer.Argument(help=MANIFEST_HELP)] = None,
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
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what the refit would do, and stop.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Go back to the thresholds before any refit.")
    ] = False,
    data_dir: DataDir = None,
    models_dir: ModelsDir = None,
) -> None:
    """Fit scores and thresholds to your own recordings."""
    if from_enrolments and not (manifest or model or out or noise):
        _refit(data_dir, dry_run=dry_run, undo=undo)
        return
    if from_enrolments or data_dir or dry_run or undo or manifest is None:
        raise TembrError(
            "invalid_request",
            "Give MANIFEST with its options, or else --from-enrolments with at most "
            "--data-dir, --dry-run and --undo.",
        )
    from tembr.core.voiceprint.default_model import BUILT_IN_NAME
    from tembr.manifest import read_manifest
    from tembr.training.voiceprint.fit_calibration import calibrated

    target = out or (model if model and model != BUILT_IN_NAME else Path("calibrated.npz"))
    require_writable(target)
    clips = read_manifest(manifest)
    file = calibrated(
        voiceprint_model(model, models_dir),
        clips,
        new_clip_reader(models_dir, noise),
        manifest.name,
    )
    file.save(target)
    _print_calibration(file, target)


def _print_calibration(file: "ModelFile", target: Path) -> None:
    from tembr.cli.output import print_table
    from tembr.core.voiceprint.calibration import DEFAULT_FALSE_ACCEPT_RATE, speakers_needed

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


def _refit(data_dir: Path | None, *, dry_run: bool, undo: bool) -> None:
    from tembr.service import refit
    from tembr.settings import load_settings
    from tembr.store.store import Store

    settings = load_settings(data_dir=data_dir)
    with closing(Store.from_settings(settings, create=False)) as store:
        change = (refit.undone if undo else refit.refit)(store, settings.false_accept_rate)
        _print_refit(
            change, "Undoing the refit" if undo else f"A refit from {change.speakers} speakers"
        )
        if dry_run or (sys.stdin.isatty() and not typer.confirm("Apply it?")):
            print("Nothing was changed.")
            return
        change.apply(store)
    print("Applied." if undo else "Applied. To go back: tembr calibrate --from-enrolments --undo")


def _print_refit(change: "Refit", title: str) -> None:
    from tembr.cli.output import print_table

    sides = change.before, change.after
    rows = [
        ["Least threshold of /verify", *(f"{side.score:g}" for side in sides)],
        ["Least threshold of /identify", *(f"{side.search_score:g}" for side in sides)],
        ["Finest false-accept rate", *(f"{side.finest_rate:g}" for side in sides)],
    ]
    if change.speakers:
        passed = (f"{side.impostors_passed:.2%}" for side in sides)
        rows.append(["Enrolled speakers who pass as one another", *passed])
    print_table(title, ["", "Now", "After"], rows)
