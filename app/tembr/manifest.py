"""Lists of labelled recordings: a CSV file, or a folder with one sub-folder for each speaker."""

import csv
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tembr.core.errors import TembrError
from tembr.core.speaker_id import speaker_id
from tembr.progress import remark

_COLUMNS = ("path", "speaker", "gender", "group", "role", "session", "channel")
_GENDERS = {
    **dict.fromkeys(["m", "male", "man"], "male"),
    **dict.fromkeys(["f", "female", "woman"], "female"),
    **dict.fromkeys(["", "u", "unknown", "other", "n/a", "na", "-"], ""),
}
_ROLES = {"enrol": "enrol", "enroll": "enrol", "probe": "probe", "": ""}
# What systems and corpora leave beside recordings.
_NOT_AUDIO = {".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".db", ".ini", ".jpg", ".png", ".pdf"}
_MOST_ENROLMENT_CLIPS = 3
# Letters and marks that show nothing: fillers, the grapheme joiner and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u3164\uffa0\ufe00-\ufe0f]")
# Not line breaks: inside a cell they more often mean that a stray quote has swallowed rows.
_SPACES = re.compile(r"[^\S\r\n]+")
# Persian and Indic spelling needs these between letters, and nowhere else.
_JOINERS = "\u200c\u200d"


@dataclass(frozen=True)
class Clip:
    path: Path
    speaker: str
    gender: str = ""
    group: str = ""
    role: str = ""
    session: str = ""
    channel: int | None = None


def _invalid(source: Path, cause: str) -> TembrError:
    return TembrError("invalid_manifest", f"{source}: {cause}")


def _as_shown(text: str, *, keeping: str = "") -> str:
    """Texts that look the same on a screen become the same."""
    visible = "".join(
        char
        for char in _BLANK.sub("", text)
        if char in keeping or unicodedata.category(char) != "Cf"
    )
    return unicodedata.normalize("NFC", _SPACES.sub(" ", visible).strip())


def _speaker(text: str) -> str:
    shown = _as_shown(text)
    if not shown.isascii():
        shown = _as_shown(text, keeping=_JOINERS).strip(_JOINERS + " ")
    return speaker_id(shown)


def _spelt_alike(clips: list[Clip]) -> list[Clip]:
    """A speaker who is written with and without joiners takes the shortest spelling."""
    names = sorted({clip.speaker for clip in clips}, key=lambda name: (len(name), name))
    shortest: dict[str, str] = {}
    spellings = {name: shortest.setdefault(_as_shown(name), name) for name in names}
    return [replace(clip, speaker=spellings[clip.speaker]) for clip in clips]


def _path(folder: Path, cell: str) -> Path:
    """A file's name may really hold a no-break space, so the cell is first taken as it is."""
    written = cell.replace("\\", "/")
    shown = _as_shown(written)
    if shown == written:
        return folder / written
    return folder / (written if os.path.exists(folder / written) else shown)


def files_under(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and path.suffix.lower() not in _NOT_AUDIO
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def _from_folder(folder: Path) -> list[Clip]:
    speakers = [path for path in sorted(folder.iterdir()) if path.is_dir()]
    return [
        Clip(path, _speaker(speaker.name))
        for speaker in speakers
        if not speaker.name.startswith((".", "__MACOSX"))
        for path in files_under(speaker)
    ]


def _rows(source: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Line numbers and cells. The separator is the one that gives a row with our column names."""
    content = source.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeError as error:
        cause = (
            "the text is not UTF-8 or UTF-16, and its encoding is unknown. Save it as CSV UTF-8."
        )
        raise _invalid(source, cause) from error
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        names = ([_as_shown(cell).lower() for cell in row] for row in reader)
        header = next((row for row in names if {"path", "speaker"} <= set(row)), None)
        if header is None:
            continue
        if repeated := [name for name in _COLUMNS if header.count(name) > 1]:
            raise _invalid(source, f"the column `{repeated[0]}` is there twice.")
        for row in reader:
            cells = [_as_shown(cell) for cell in row]
            if any(cells[len(header) :]):
                cause = f"line {reader.line_num} has more cells than the header. Quote its text."
                raise _invalid(source, cause)
            if any(cells) and [cell.lower() for cell in cells] != header:
                yield reader.line_num, dict(zip(header, map(str.strip, row), strict=False))
        return
    raise _invalid(source, "no row names the columns `path` and `speaker`.")


def _one_of(choices: Mapping[str, str], row: dict[str, str], column: str) -> str:
    value = _as_shown(row.get(column, ""))
    if value.lower() not in choices:
        allowed = ", ".join(sorted(set(choices.values()) - {""}))
        raise ValueError(f"the {column} {value!r} is none of {allowed} or empty")
    return choices[value.lower()]


def _clip(row: dict[str, str], folder: Path) -> Clip:
    if not _as_shown(row.get("path", "")):
        raise ValueError("the path is empty")
    # pandas adds the ".0" in a column with gaps.
    channel = _as_shown(row.get("channel", "")).removesuffix(".0")
    if channel and not channel.isdecimal():
        raise ValueError(f"the channel {channel!r} is not a whole number")
    return Clip(
        _path(folder, row["path"]),
        _speaker(row.get("speaker", "")),
        _one_of(_GENDERS, row, "gender"),
        _as_shown(row.get("group", "")).lower(),
        _one_of(_ROLES, row, "role"),
        _as_shown(row.get("session", "")).lower(),
        int(channel) if channel else None,
    )


def _from_table(source: Path, *, must_exist: bool) -> list[Clip]:
    clips: dict[tuple[Path, int | None], Clip] = {}
    faults = []
    for line, row in _rows(source):
        try:
            clip = _clip(row, source.parent)
            if must_exist and not clip.path.is_file():
                raise ValueError(f"there is no file {clip.path}")
            if clips.setdefault((clip.path, clip.channel), clip) != clip:
                raise ValueError(f"{clip.path} is listed before with other labels")
        except (ValueError, OSError, TembrError) as error:
            faults.append(f"line {line}: {str(error).rstrip('.')}")
    if faults:
        raise _invalid(source, "; ".join(faults) + ".")
    return list(clips.values())


def read_manifest(source: Path, *, must_exist: bool = True) -> list[Clip]:
    """Every fault is reported at once, with its line, before any long work starts."""
    try:
        clips = (
            _from_folder(source) if source.is_dir() else _from_table(source, must_exist=must_exist)
        )
    except OSError as error:
        raise _invalid(source, f"{error.strerror}.") from error
    except csv.Error as error:
        raise _invalid(source, f"it is not a CSV file ({error}).") from error
    if not clips:
        raise _invalid(
            source, "it lists no recordings. A folder needs a sub-folder for each speaker."
        )
    return _spelt_alike(clips)


def by_speaker(clips: Sequence[Clip]) -> dict[str, list[Clip]]:
    speakers: dict[str, list[Clip]] = {}
    for clip in clips:
        speakers.setdefault(clip.speaker, []).append(clip)
    return speakers


def _split(clips: list[Clip]) -> list[Clip]:
    enrolling = [clip for clip in clips if clip.role == "enrol"]
    free = [clip for clip in clips if not clip.role]
    if not enrolling and free and len(clips) > 1:
        enrolling = [clip for clip in free if clip.session == free[0].session]
        if len(enrolling) == len(clips):
            enrolling = free[: min(len(free) // 2, _MOST_ENROLMENT_CLIPS)]
    return [replace(clip, role="enrol" if clip in enrolling else "probe") for clip in clips]


def with_roles(clips: Sequence[Clip]) -> list[Clip]:
    if all(clip.role for clip in clips):
        return list(clips)
    remark(
        "Clips have no role, so each speaker is enrolled from their first session or, with one "
        f"session, from the first half of their clips ({_MOST_ENROLMENT_CLIPS} at most). The other "
        "clips are probes, and a speaker with one clip is a stranger."
    )
    return [clip for own in by_speaker(clips).values() for clip in _split(own)]
