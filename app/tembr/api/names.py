"""Refusals of the names in a form or a URL. A mistyped one must never be quietly ignored."""

from collections.abc import Collection
from difflib import get_close_matches

from tembr.core.errors import TembrError

_MOST_QUOTED_CHARACTERS = 64


def unknown(kind: str, name: str, known: Collection[str]) -> TembrError:
    name = name[:_MOST_QUOTED_CHARACTERS]
    if close := get_close_matches(name.lower(), known, 1, cutoff=0.7):
        advice = f"The name is `{close[0]}`."
    else:
        advice = f"This request takes {', '.join(f'`{each}`' for each in known) or 'none'}."
    return TembrError("invalid_request", f"There is no {kind} `{name}`. {advice}")


def repeated(name: str) -> TembrError:
    return TembrError("invalid_request", f"`{name}` is sent more than once. Send it once.")
