"""A speaker id is the caller's own text, in one Unicode form."""

import unicodedata

from tembr.core.errors import TembrError

MAX_ID_CHARACTERS = 128
_REFUSED_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}


def speaker_id(text: str) -> str:
    normal = unicodedata.normalize("NFC", text)
    if not normal.strip():
        cause = "is empty"
    elif normal in {".", ".."}:
        cause = "is `.` or `..`, which a URL cannot carry"
    elif len(normal) > MAX_ID_CHARACTERS:
        cause = f"is longer than {MAX_ID_CHARACTERS} characters"
    elif any(unicodedata.category(char) in _REFUSED_CATEGORIES for char in normal):
        cause = "holds a control character"
    else:
        return normal
    raise TembrError("invalid_speaker_id", f"The speaker id {cause}.")


def unknown_speaker(name: str) -> TembrError:
    return TembrError("unknown_speaker", f"No speaker has the id {name!r}. Enrol them first.")
