"""Commands that talk to a running service."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tembr.cli import exit_codes
from tembr.core.audio_options import Encoding

if TYPE_CHECKING:
    from pydantic import BaseModel

    from tembr.client import AudioFields, Client

app = typer.Typer()
models = typer.Typer()
app.add_typer(models, name="models")

_LOCAL = "http://127.0.0.1:8000"
Url = Annotated[str, typer.Option(envvar="TEMBR_URL", help="The service.")]
Key = Annotated[str | None, typer.Option(envvar="TEMBR_KEY", help="Better set as TEMBR_KEY.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the replies as JSON.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")]
Channel = Annotated[int | None, typer.Option(help="The side of a call; 0 is the first.")]
Start = Annotated[float | None, typer.Option(help="Hear each file from this second.")]
End = Annotated[float | None, typer.Option(help="Hear each file up to this second.")]
RawEncoding = Annotated[Encoding | None, typer.Option(help="Only for audio with no header.")]
SampleRate = Annotated[int | None, typer.Option(help="In Hz, with --encoding.")]
Rate = Annotated[float | None, typer.Option(help="Stricter than the service's own.")]
Files = Annotated[list[Path], typer.Argument(metavar="FILE...")]
_SPEAKER_COLUMNS = ("speaker_id", "status", "speech_seconds", "needed_seconds", "recording_count")


class Failure(Exception):
    """The service refused, or could not be reached."""


@contextmanager
def _connected(url: str, key: str | None) -> Iterator["Client"]:
    import httpx

    from tembr.client import Client, ServiceError

    try:
        with Client(url, key) as client:
            yield client
    except ServiceError as error:
        raise Failure(f"{error} ({error.problem.code})") from error
    except httpx.LocalProtocolError as error:  # its message would quote the header
        raise Failure("The key holds a character that HTTP cannot carry.") from error
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise Failure(f"No answer from {url}: {error}. Is `tembr serve` running there?") from error


def _audio(
    channel: Channel, start: Start, end: End, encoding: RawEncoding, sample_rate: SampleRate
) -> "AudioFields":
    return {
        "channel": channel,
        "start": start,
        "end": end,
        "encoding": encoding,
        "sample_rate": sample_rate,
    }


def _show(
    results: Sequence[dict[str, Any]], columns: Sequence[str], as_json: bool, as_csv: bool
) -> None:
    from tembr.cli import output

    rows = [[result.get(column) for column in columns] for result in results]
    if as_json:
        output.print_json(results)
    elif as_csv:
        output.print_csv(columns, rows)
    elif rows:
        output.print_table("", [column.replace("_", " ") for column in columns], rows)


def _each(files: Sequence[Path], ask: Callable[[Path], "BaseModel"]) -> list[dict[str, Any]]:
    """Carries on past a file that is at fault itself."""
    from tembr.client import ServiceError
    from tembr.progress import remark

    results = []
    for file in files:
        try:
            results.append({"file": str(file), **ask(file).model_dump(mode="json")})
            continue
        except OSError as error:
            cause = str(error.strerror)
        except ServiceError as error:
            if error.problem.file_index is None:
                raise
            cause = error.cause
        remark(f"Error: {file}: {cause}")
        results.append({"file": str(file), "error": cause})
    return results


def _finish(
    results: Sequence[dict[str, Any]], columns: Sequence[str], as_json: bool, as_csv: bool
) -> None:
    """`columns[1]` holds each file's outcome."""
    outcomes = [result.get(columns[1], "error") for result in results]
    if as_csv:
        _show(results, [*columns, "error"], as_json, as_csv)
    else:
        _show(
            [result for result in results if as_json or "error" not in result],
            columns,
            as_json,
            as_csv,
        )
    raise typer.Exit(exit_codes.worst(outcomes))


@app.command()
def enroll(
    speaker: Annotated[str | None, typer.Argument()] = None,
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE...]")] = None,
    source: Annotated[
        Path | None,
        typer.Option("--from", help="A manifest, or a folder for each speaker. Safe to run again."),
    ] = None,
    mode: Annotated[
        Literal["create", "add", "replace"] | None, typer.Option(help="[default: create]")
    ] = None,
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    encoding: RawEncoding = None,
    sample_rate: SampleRate = None,
    url: Url = _LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Enrol SPEAKER from their recordings, or everyone in a manifest."""
    audio = _audio(channel, start, end, encoding, sample_rate)
    if source and not speaker and mode in (None, "add"):
        from tembr.cli.bulk import enrol_all

        with _connected(url, key) as client:
            results = enrol_all(client, source, audio)
        _show(results, (*_SPEAKER_COLUMNS, "files_refused"), as_json, as_csv)
        raise typer.Exit(
            exit_codes.ERROR if any(each["refused"] for each in results) else exit_codes.DONE
        )
    if source or speaker is None or not files:
        raise Failure(
            "Give SPEAKER and one or more files, or else --from alone, which always adds."
        )
    with _connected(url, key) as client:
        reply = client.enroll(speaker, files, mode=mode or "create", **audio)
    _show([reply.model_dump(mode="json")], _SPEAKER_COLUMNS, as_json, as_csv)


@app.command()
def identify(
    files: Files,
    top_k: Annotated[int, typer.Option(help="Candidates in --json.")] = 5,
    candidate: Annotated[
        list[str] | None, typer.Option(help="Search only these; repeat it.")
    ] = None,
    method: Literal["voiceprint", "spectrum", "spectrum_published"] = "voiceprint",
    false_accept_rate: Rate = None,
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    encoding: RawEncoding = None,
    sample_rate: SampleRate = None,
    url: Url = _LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Tell who is speaking in each file."""
    audio = _audio(channel, start, end, encoding, sample_rate)
    with _connected(url, key) as client:
        results = _each(
            files,
            lambda file: client.identify(
                file,
                top_k=top_k,
                candidates=candidate or None,
                false_accept_rate=false_accept_rate,
                method=method,
                **audio,
            ),
        )
    for result in results:
        if result.get("candidates"):
            result.update(
                closest=result["candidates"][0]["speaker_id"],
                score=result["candidates"][0]["score"],
            )
    columns = ("file", "decision", "speaker_id", "closest", "score", "threshold", "speech_seconds")
    _finish(results, columns, as_json, as_csv)


@app.command()
def verify(
    speaker: str,
    file: Path,
    false_accept_rate: Rate = None,
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    encoding: RawEncoding = None,
    sample_rate: SampleRate = None,
    url: Url = _LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Tell whether FILE is SPEAKER."""
    audio = _audio(channel, start, end, encoding, sample_rate)
    with _connected(url, key) as client:
        results = _each(
            [file],
            lambda file: client.verify(speaker, file, false_accept_rate=false_accept_rate, **audio),
        )
    _finish(
        results,
        ("file", "decision", "speaker_id", "score", "threshold", "speech_seconds"),
        as_json,
        as_csv,
    )


@app.command()
def gender(
    files: Files,
    method: Literal["fused", "codes"] = "fused",
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    encoding: RawEncoding = None,
    sample_rate: SampleRate = None,
    url: Url = _LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Tell whether each voice sounds male or female."""
    audio = _audio(channel, start, end, encoding, sample_rate)
    with _connected(url, key) as client:
        results = _each(files, lambda file: client.gender(file, method=method, **audio))
    _finish(results, ("file", "gender", "confidence", "speech_seconds"), as_json, as_csv)


@app.command()
def speakers(
    delete: Annotated[
        str | None, typer.Option(metavar="SPEAKER", help="Erase this speaker instead.")
    ] = None,
    url: Url = _LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List the enrolled speakers."""
    from tembr.progress import remark

    with _connected(url, key) as client:
        if delete is not None:
            client.delete(delete)
            remark(f"Erased {delete}.")
            return
        results = [speaker.model_dump(mode="json") for speaker in client.speakers()]
    if not results:
        remark("No one is enrolled yet.")
    _show(results, (*_SPEAKER_COLUMNS, "updated_at"), as_json, as_csv)


@models.callback(invoke_without_command=True)
def list_models(
    context: typer.Context,
    url: Url = _LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List the service's models, or bring in a pretrained one."""
    if context.invoked_subcommand is None:
        with _connected(url, key) as client:
            results = [model.model_dump(mode="json") for model in client.models()]
        _show(results, ("name", "size_bytes", "fingerprint"), as_json, as_csv)
