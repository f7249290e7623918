"""What a script can tell from how a command ends."""

from collections.abc import Collection

DONE, NO_MATCH, ERROR, TOO_LITTLE_SPEECH = 0, 1, 2, 3


def worst(outcomes: Collection[str]) -> int:
    """Of several files' outcomes."""
    if "error" in outcomes:
        return ERROR
    if "no_match" in outcomes:
        return NO_MATCH
    return TOO_LITTLE_SPEECH if {"insufficient_speech", "unknown"} & set(outcomes) else DONE
