"""Lets whoever runs a piece of work know that it is about to wait, and needs no processor."""

from collections.abc import Callable
from contextvars import ContextVar

on_wait: ContextVar[Callable[[], None]] = ContextVar("on_wait", default=lambda: None)


def before_waiting() -> None:
    """Call this before a wait that may be long. It returns at once."""
    on_wait.get()()
