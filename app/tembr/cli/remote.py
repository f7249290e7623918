"""Commands that send audio to a running service."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tembr.cli import exit_codes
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
from tembr.core.audio_options import Encoding
from tembr.core.decisions import Kind

if TYPE_CHECKING:
    from pydantic import BaseModel

    from tembr.client import AudioFields, EnrolmentFields
    from tembr.replies import CallEvent

app = typer.Typer()

Channel = Annotated[int | None, typer.Option(help="The side of a call; 0 is the first.")]
Start = Annotated[float | None, typer.Option(help="Hear each file from this second.")]
End = Annotated[float | None, typer.Option(help="Hear each file up to this second.")]
RawEncoding = Annotated[Encoding | None, typer.Option(help="Only for audio with no header.")]
SampleRate = Annotated[int | None, typer.Option(help="In Hz, with --encoding.")]
Rate = Annotated[float | None, typer.Option(help="Stricter than the service's own.")]
LeastSpeech = Annotated[float | None, typer.Option(help="Less is too little to decide on.")]
Files = Annotated[list[Path], typer.Argument(metavar="FILE...")]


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
        show(results, [*columns, "error"], as_json, as_csv)
    else:
        show(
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
    kind: Annotated[Kind | None, typer.Option(help="[default: customer]")] = None,
    force: Annotated[bool, typer.Option("--force", help="Skip the voice checks.")] = False,
    consent_reference: Annotated[str | None, typer.Option(help="Your record of it.")] = None,
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    encoding: RawEncoding = None,
    sample_rate: SampleRate = None,
    url: Url = LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Enrol SPEAKER from their recordings, or everyone in a manifest."""
    audio = _audio(channel, start, end, encoding, sample_rate)
    fields: EnrolmentFields = {
        "kind": kind,
        "force": force,
        "consent_reference": consent_reference,
        **audio,
    }
    if source and not speaker and mode in (None, "add"):
        from tembr.cli.bulk import enrol_all

        with connected(url, key) as client:
            results = enrol_all(client, source, fields)
        show(results, (*SPEAKER_COLUMNS, "files_refused", "duplicate"), as_json, as_csv)
        raise typer.Exit(
            exit_codes.ERROR if any(each["refused"] for each in results) else exit_codes.DONE
        )
    if source or speaker is None or not files:
        raise Failure(
            "Give SPEAKER and one or more files, or else --from alone, which always adds."
        )
    with connected(url, key) as client:
        reply = client.enroll(speaker, files, mode=mode or "create", **fields)
    show([reply.model_dump(mode="json")], (*SPEAKER_COLUMNS, "duplicate"), as_json, as_csv)


@app.command()
def identify(
    files: Files,
    top_k: Annotated[int, typer.Option(help="Candidates in --json.")] = 5,
    candidate: Annotated[
        list[str] | None, typer.Option(help="Search only these; repeat it.")
    ] = None,
    method: Literal["voiceprint", "spectrum", "spectrum_published"] = "voiceprint",
    false_accept_rate: Rate = None,
    min_speech_seconds: LeastSpeech = None,
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    encoding: RawEncoding = None,
    sample_rate: SampleRate = None,
    url: Url = LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Tell who is speaking in each file."""
    audio = _audio(channel, start, end, encoding, sample_rate)
    with connected(url, key) as client:
        results = _each(
            files,
            lambda file: client.identify(
                file,
                top_k=top_k,
                candidates=candidate or None,
                false_accept_rate=false_accept_rate,
                min_speech_seconds=min_speech_seconds,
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
    _finish(results, (*columns, "reason"), as_json, as_csv)


@app.command()
def verify(
    speaker: str,
    file: Path,
    request_id: Annotated[str | None, typer.Option(help="The same again makes a retry.")] = None,
    false_accept_rate: Rate = None,
    min_speech_seconds: LeastSpeech = None,
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    encoding: RawEncoding = None,
    sample_rate: SampleRate = None,
    url: Url = LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Tell whether FILE is SPEAKER."""
    audio = _audio(channel, start, end, encoding, sample_rate)
    with connected(url, key) as client:
        results = _each(
            [file],
            lambda file: client.verify(
                speaker,
                file,
                false_accept_rate=false_accept_rate,
                min_speech_seconds=min_speech_seconds,
                request_id=request_id,
                **audio,
            ),
        )
    _finish(
        results,
        ("file", "decision", "speaker_id", "score", "threshold", "speech_seconds", "reason"),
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
    url: Url = LOCAL,
    key: Key = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Tell whether each voice sounds male or female."""
    audio = _audio(channel, start, end, encoding, sample_rate)
    with connected(url, key) as client:
        results = _each(files, lambda file: client.gender(file, method=method, **audio))
    _finish(results, ("file", "gender", "confidence", "speech_seconds"), as_json, as_csv)


@app.command()
def listen(
    speaker: str,
    file: Annotated[
        Path, typer.Argument(help="A recording, or - for standard input.", allow_dash=True)
    ],
    fast: Annotated[bool, typer.Option("--fast", help="Do not play a file in real time.")] = False,
    false_accept_rate: Rate = None,
    min_speech_seconds: LeastSpeech = None,
    channel: Channel = None,
    encoding: RawEncoding = None,
    sample_rate: SampleRate = None,
    url: Url = LOCAL,
    key: Key = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every event, one a line.")] = False,
) -> None:
    """Play FILE as a live call from SPEAKER, and show the decision as it changes."""
    from tembr.cli.playing import played
    from tembr.core.audio_options import Headerless

    form, shown = Headerless.named(encoding, sample_rate), None
    with connected(url, key) as client, played(file, form, channel, fast=fast) as (form, pieces):
        for event in client.stream(
            pieces,
            speaker,
            encoding=form.encoding,
            sample_rate=form.rate_hz,
            false_accept_rate=false_accept_rate,
            min_speech_seconds=min_speech_seconds,
        ):
            state = event.decision, event.reason, event.final
            if as_json:
                print(event.model_dump_json(), flush=True)
            elif state != shown and event.decision:
                print(_line_about(event), flush=True)
            shown = state
    if event.error:
        raise Failure(f"{event.error.detail} ({event.error.code})")
    raise typer.Exit(exit_codes.worst([str(event.decision)]))


def _line_about(event: "CallEvent") -> str:
    reason = f" ({event.reason})" if event.decision == "no_match" else ""
    score = "" if event.score is None else f", score {event.score:.1f} of {event.threshold:.1f}"
    return f"{event.audio_seconds:6.1f} s  {'final: ' * event.final}{event.decision}{reason}{score}"
