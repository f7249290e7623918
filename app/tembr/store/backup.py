"""Backups are SQLite databases. Making one and restoring one are the same merge."""

import shutil
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tembr.core.atomic_file import replacing
from tembr.core.errors import TembrError
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.settings import Settings
from tembr.store.cipher import Cipher
from tembr.store.database import Sqlite
from tembr.store.store import Store, ciphers_of, database_of
from tembr.store.transaction import HASH_SECRET_OWNER

# Short transactions keep a live service answering.
_PAGE = 100


@dataclass
class Merged:
    copied: int = 0
    present: int = 0  # the target's own enrolment is as new, and was kept
    erased: int = 0
    # Ids that both hold, from enrolments of their own. Neither may silently replace the other.
    conflicts: list[str] = field(default_factory=list)


def _merge_model(source: Store, target: Store) -> str | None:
    with source.reading() as reader:
        state, file = reader.state, reader.model_file()
    with target.writing() as writer:
        empty = not writer.count()
        if empty and not writer.erasures():
            # The same secret keeps the audit log's hashes and the erasures' meaning.
            writer.advance(
                None, hash_secret=writer.cipher.seal(state.hash_secret, HASH_SECRET_OWNER)
            )
        if file and empty:
            writer.set_model(VoiceprintModel(file))
    return state.graph_id


def _merge_erasures(source: Store, target: Store) -> None:
    with source.reading() as reader:
        erasures = reader.erasures()
    with target.reading() as reader:
        known = set(reader.erasures())
    missing = [erasure for erasure in erasures if erasure not in known]
    for start in range(0, len(missing), _PAGE):
        with target.writing() as writer:
            for erasure in missing[start : start + _PAGE]:
                writer.erase(erasure)


def merge(source: Store, target: Store) -> Merged:
    """Each speaker arrives whole or not at all, so an interrupted merge can simply be run again."""
    graph_id, merged, after = _merge_model(source, target), Merged(), ""
    while True:
        with source.reading() as reader:
            page = [(speaker, reader.recordings(speaker)) for speaker in reader.page(after, _PAGE)]
        if not page:
            break
        if not after:
            _require_graph(target.state().graph_id, graph_id)
            # First, so that an id which was erased and enrolled again makes room for its successor.
            _merge_erasures(source, target)
        with target.writing() as writer:
            _require_graph(writer.state.graph_id, graph_id)
            for speaker, recordings in page:
                own = writer.speaker(speaker.id)
                if own and own.serial != speaker.serial and own.created_at < speaker.updated_at:
                    merged.conflicts.append(speaker.id)
                elif own and own.updated_at >= speaker.updated_at:
                    merged.present += 1
                elif not own and writer.was_erased(speaker):
                    merged.erased += 1
                else:
                    writer.put(speaker, recordings)
                    merged.copied += 1
        after = page[-1][0].id
    _merge_erasures(source, target)
    return merged


def _require_graph(target_graph_id: str | None, source_graph_id: str | None) -> None:
    if target_graph_id != source_graph_id:
        raise TembrError(
            "invalid_model",
            "The backup and the database hold speakers of different voiceprint models. "
            "Restore into an empty database.",
        )


def back_up(store: Store, path: Path) -> Merged:
    if path.exists():
        raise TembrError("invalid_request", f"{path} exists already. Choose a new name.")
    with replacing(path) as partial, closing(Store(Sqlite(partial), store.cipher)) as copy:
        return merge(store, copy)


def _open_backup(path: Path, scratch: Path, *ciphers: Cipher) -> Store:
    """Through a copy, since an old backup needs migrating and the original must stay as it is."""
    with path.open("rb") as file:
        if file.read(16) != b"SQLite format 3\0":
            raise TembrError("invalid_request", f"{path} is not a file made by `tembr backup`.")
    backup = Store(
        Sqlite(Path(shutil.copyfile(path, scratch / "backup.db"))), *ciphers, Cipher(None)
    )
    if backup.state().graph_id is None:
        backup.close()
        raise TembrError("invalid_request", f"{path} is not a file made by `tembr backup`.")
    return backup


def restore(path: Path, settings: Settings) -> Merged:
    current, old = ciphers_of(settings)
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(_open_backup(path, Path(scratch), current, old)) as backup,
        closing(Store(database_of(settings, create=True), current)) as store,
    ):
        return merge(backup, store)
