"""A backup's file: it appears only when it is whole, and is opened only if it is."""

import os
import shutil
import struct
from pathlib import Path
from typing import BinaryIO

from tembr.core.atomic_file import replacing
from tembr.core.errors import TembrError
from tembr.store.sqlite import NamelessSqlite

_MAGIC = b"SQLite format 3\0"
# The magic text, the size of a page, the kind of journal and the number of pages.
_HEADER = struct.Struct(">16sH2s8xI")
_ROLLBACK_JOURNAL = b"\1\1"
_UNFINISHED = ".part"


def not_a_backup(path: Path) -> TembrError:
    return TembrError("invalid_request", f"{path} is not a file made by `tembr backup`.")


def _incomplete(path: Path, sign: str) -> TembrError:
    detail = f"{path} is an incomplete backup: {sign}. Nothing was restored."
    return TembrError("invalid_request", detail)


def require_free_name(path: Path) -> None:
    if path.exists():
        raise TembrError("invalid_request", f"{path} exists already. Choose a new name.")
    if path.suffix == _UNFINISHED:
        detail = f"A name that ends in {_UNFINISHED} marks an unfinished backup. Choose another."
        raise TembrError("invalid_request", detail)
    if not path.parent.is_dir():
        raise TembrError("invalid_request", f"There is no folder {path.parent}.")


def _write_then_name(content: BinaryIO, descriptor: int, path: Path) -> None:
    with os.fdopen(descriptor, "wb") as file:
        shutil.copyfileobj(content, file)
        file.flush()
        os.fsync(descriptor)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.link(f"/proc/self/fd/{descriptor}", path.name, dst_dir_fd=folder)
            os.fsync(folder)
        finally:
            os.close(folder)


def save(database: NamelessSqlite, path: Path) -> None:
    database.file.seek(0)
    try:
        nameless = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o600)
    except (AttributeError, OSError):  # not Linux, or a file system such as NFS
        with replacing(path) as part, part.open("wb") as file:
            shutil.copyfileobj(database.file, file)
    else:
        _write_then_name(database.file, nameless, path)


def load(path: Path, database: NamelessSqlite) -> None:
    """Into a copy, since an old backup needs migrating and the original must stay as it is."""
    if path.suffix == _UNFINISHED:
        raise _incomplete(path, f"`tembr backup` was killed before it could drop the {_UNFINISHED}")
    for log in (Path(f"{path}-wal"), Path(f"{path}-journal")):
        if log.exists() and log.stat().st_size:
            raise _incomplete(path, f"some of it is in {log.name}")
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(_MAGIC):
            raise not_a_backup(path)
        _, page_bytes, _, pages = _HEADER.unpack(header)
        # A copy of a live database asks for a write-ahead log, which a nameless file cannot have.
        database.file.write(header[:18] + _ROLLBACK_JOURNAL + header[20:])
        shutil.copyfileobj(file, database.file)
    database.file.flush()
    if (size := database.file.tell()) < page_bytes * pages:
        raise _incomplete(path, f"it has {size:,} of its {page_bytes * pages:,} bytes")
    try:
        with database.reading() as connection:
            intact = connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() == "ok"
    except TembrError as error:
        raise _incomplete(path, str(getattr(error.__cause__, "orig", error.__cause__))) from error
    if not intact:
        raise _incomplete(path, "some of its pages are damaged")
