"""What the commands that talk to a running service have in common."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from tembr.client import Client

LOCAL = "http://127.0.0.1:8000"
Url = Annotated[str, typer.Option(envvar="TEMBR_URL", help="The service.")]
Key = Annotated[str | None, typer.Option(envvar="TEMBR_KEY", help="Better set as TEMBR_KEY.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the replies as JSON.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")]
SPEAKER_COLUMNS = ("speaker_id", "status", "speech_seconds", "needed_seconds", "recording_count")


class Failure(Exception):
    """The service refused, or could not be reached."""


@contextmanager
def connected(url: str, key: str | None) -> Iterator["Client"]:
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


def show(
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
