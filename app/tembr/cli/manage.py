"""Commands that look after the speakers of a running service."""

from typing import Annotated

import typer

from tembr.cli.connection import (
    LOCAL,
    SPEAKER_COLUMNS,
    AsCsv,
    AsJson,
    Failure,
    Key,
    Url,
    connected,
    show,
)
from tembr.core.decisions import Kind

app = typer.Typer()
models = typer.Typer()
app.add_typer(models, name="models")

_EVENT_COLUMNS = ("time", "action", "decision", "reason", "score", "threshold", "speech_seconds")


@app.command()
def speakers(
    prefix: Annotated[str, typer.Option(help="Only ids that begin so.")] = "",
    kind: Kind | None = None,
    unmoved: Annotated[
        bool, typer.Option("--unmoved", help="Only those who are still on a former model.")
    ] = False,
    delete: Annotated[
        str | None, typer.Option(metavar="SPEAKER", help="Erase this speaker instead.")
    ] = None,
    url: Url = LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List the enrolled speakers."""
    from tembr.progress import remark

    is_filtered = bool(prefix or kind or unmoved)
    if delete is not None and is_filtered:
        raise Failure("--delete erases one speaker, and takes no filter.")
    with connected(url, key) as client:
        if delete is not None:
            client.delete(delete)
            remark(f"Erased {delete}.")
            return
        found = client.speakers(prefix=prefix, kind=kind, unmoved=unmoved)
        results = [speaker.model_dump(mode="json") for speaker in found]
    if not results:
        remark("There is no such speaker." if is_filtered else "No one is enrolled yet.")
    show(results, (*SPEAKER_COLUMNS, "updated_at", "kind", "last_matched_at"), as_json, as_csv)


@app.command()
def recordings(
    speaker: str,
    delete: Annotated[
        str | None, typer.Option(metavar="RECORDING_ID", help="Remove this one first.")
    ] = None,
    url: Url = LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List SPEAKER's recordings."""
    with connected(url, key) as client:
        own = client.speaker(speaker).recordings
        if delete is not None:
            if delete not in {each.recording_id for each in own}:
                raise Failure(f"{speaker} has no recording {delete}.")
            client.delete_recording(delete)
    results = [
        each.model_dump(mode="json") | dict(each.quality)
        for each in own
        if each.recording_id != delete
    ]
    columns = ("recording_id", "created_at", "speech_seconds", "snr_db", "bandwidth_hz")
    show(results, columns, as_json, as_csv)


@app.command()
def events(
    speaker: str, url: Url = LOCAL, key: Key = None, as_json: AsJson = False, as_csv: AsCsv = False
) -> None:
    """Show SPEAKER's history, the newest first."""
    with connected(url, key) as client:
        results = [event.model_dump(mode="json") for event in client.events(speaker)]
    show(results, (*_EVENT_COLUMNS, "key", "request_id"), as_json, as_csv)


@app.command()
def export(speaker: str, url: Url = LOCAL, key: Key = None) -> None:
    """Print as JSON all that is held about SPEAKER, except the vectors."""
    from tembr.cli.output import print_json

    with connected(url, key) as client:
        print_json(client.export(speaker).model_dump(mode="json"))


@app.command()
def unlock(speaker: str, url: Url = LOCAL, key: Key = None) -> None:
    """Clear SPEAKER's failed attempts."""
    from tembr.progress import remark

    with connected(url, key) as client:
        client.clear_lockout(speaker)
    remark(f"{speaker} may try again.")


@app.command()
def opt_out(
    speaker: str,
    lift: Annotated[bool, typer.Option("--lift", help="Let the id be enrolled again.")] = False,
    url: Url = LOCAL,
    key: Key = None,
) -> None:
    """Erase SPEAKER, and bar the id from being enrolled again."""
    from tembr.progress import remark

    with connected(url, key) as client:
        if lift:
            client.lift_opt_out(speaker)
            remark(f"{speaker} may be enrolled again.")
        elif client.opt_out(speaker).erased:
            remark(f"Erased {speaker}, and barred the id.")
        else:
            remark(f"Barred {speaker}, who was not enrolled.")


@models.callback(invoke_without_command=True)
def list_models(
    context: typer.Context,
    url: Url = LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List the service's models, or bring in a pretrained one."""
    if context.invoked_subcommand is None:
        with connected(url, key) as client:
            results = [model.model_dump(mode="json") for model in client.models()]
        show(results, ("name", "size_bytes", "fingerprint", "title", "speakers"), as_json, as_csv)
