"""The entry point. Commands import what they need when they run, so that `--help` is instant."""

import io
import sys
from typing import cast

import typer

from tembr.cli import administer, calibrate, evaluate, manage, pretrained, remote, train
from tembr.cli.connection import Failure
from tembr.cli.exit_codes import ERROR
from tembr.core.errors import TembrError

app = typer.Typer(
    help="Tembr tells who is speaking, and whether a voice sounds male or female.\n\n"
    "Exit codes: 0 done or match, 1 no match, 2 error, 3 too little speech.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (administer, remote, manage, evaluate, calibrate, train):
    app.add_typer(commands.app)
manage.models.add_typer(pretrained.app)
manage.models.add_typer(administer.models)

_EXTRAS = {"torch": "train", "psycopg": "postgres"}


def _cause(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
        extra = _EXTRAS[error.name]
        return f"This needs the `{extra}` extra. In Tembr's folder, run: pip install '.[{extra}]'"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, TembrError | Failure):
        return " ".join([str(error), *getattr(error, "__notes__", ())])
    return repr(error)


def run() -> None:
    # An id that the terminal cannot show must not turn a finished command into an error.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:  # Python's own exit code for one would read as "no match"
        from tembr.progress import remark

        remark(f"Error: {_cause(error)}")
        sys.exit(ERROR)
