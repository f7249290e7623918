"""Progress bars and remarks, on standard error so that they never mix with results."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """Users' text, with whatever could move a terminal's cursor or break a line spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def remark(text: str) -> None:
    _console.print(printable(text))


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    if not _console.is_terminal:
        remark(f"{description}...")
    yield from rich.progress.track(
        items, description, total, console=_console, disable=not _console.is_terminal
    )
