"""Backups are SQLite databases. Making one and restoring one are the same merge."""

import os
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tembr.core.errors import TembrError
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.settings import Settings
from tembr.store import backup_file
from tembr.store.cipher import Cipher
from tembr.store.database import LONG_WAIT_SECONDS
from tembr.store.sqlite import NamelessSqlite
from tembr.store.store import Store, ciphers_of, old_cipher_of
from tembr.store.transaction import HASH_SECRET_OWNER, Enrolled, StoreWriter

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
    with source.reading(LONG_WAIT_SECONDS) as reader:
        state, file = reader.state, reader.model_file()
    with target.writing(LONG_WAIT_SECONDS) as writer:
        empty = not writer.page(limit=1)
        if empty and not writer.erasures():
            # The same secret keeps the audit log's hashes and the erasures' meaning.
            writer.advance(hash_secret=writer.cipher.seal(state.hash_secret, HASH_SECRET_OWNER))
        if file and empty:
            writer.set_model(VoiceprintModel(file))
    return state.graph_id


def _merge_erasures(source: Store, target: Store) -> None:
    with source.reading(LONG_WAIT_SECONDS) as reader:
        erasures = reader.erasures()
    with target.reading(LONG_WAIT_SECONDS) as reader:
        known = set(reader.erasures())
    missing = [erasure for erasure in erasures if erasure not in known]
    for start in range(0, len(missing), _PAGE):
        with target.writing_batch() as writer:
            writer.erase(*missing[start : start + _PAGE])


def _merge_page(page: list[Enrolled], writer: StoreWriter, merged: Merged) -> None:
    speakers = [speaker for speaker, _ in page]
    present = {own.id: own for own in writer.with_ids([speaker.id for speaker in speakers])}
    erased, copied = writer.erased_among(speakers), []
    for speaker, recordings in page:
        own = present.get(speaker.id)
        if own and own.serial != speaker.serial and own.created_at < speaker.updated_at:
            merged.conflicts.append(speaker.id)
        elif own and own.updated_at >= speaker.updated_at:
            merged.present += 1
        elif not own and speaker.serial in erased:
            merged.erased += 1
        else:
            copied.append((speaker, recordings))
    writer.put_all(copied)
    merged.copied += len(copied)


def merge(source: Store, target: Store) -> Merged:
    """Each speaker arrives whole or not at all, so an interrupted merge can simply be run again."""
    graph_id, merged, after = _merge_model(source, target), Merged(), ""
    while True:
        with source.reading() as reader:
            speakers = reader.page(after, _PAGE)
            page: list[Enrolled] = list(zip(speakers, reader.recordings_of(speakers), strict=True))
        if not page:
            break
        if not after:
            _require_graph(target.state().graph_id, graph_id)
            # First, so that an id which was erased and enrolled again makes room for its successor.
            _merge_erasures(source, target)
        with target.writing_batch() as writer:
            _require_graph(writer.state.graph_id, graph_id)
            _merge_page(page, writer, merged)
        after = speakers[-1].id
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
    backup_file.require_free_name(path)
    with store.reading() as reader:
        cipher = reader.cipher
    with closing(NamelessSqlite(path.parent)) as copy:
        merged = merge(store, Store(copy, cipher))
        backup_file.save(copy, path)
    return merged


def restore(path: Path, settings: Settings) -> Merged:
    # Not `tempfile`'s choice, which is some other folder if this one is full.
    with closing(NamelessSqlite(Path(os.environ.get("TMPDIR") or "/tmp"))) as copy:
        backup_file.load(path, copy)
        backup = Store(copy, *ciphers_of(settings), old_cipher_of(settings), Cipher(None))
        with backup.reading() as reader:
            if reader.state.graph_id is None:
                raise backup_file.not_a_backup(path)
            erases = bool(reader.erasures())
        with closing(Store.from_settings(settings, create=True)) as store:
            merged = merge(backup, store)
            if erases:
                store.require_no_remains(LONG_WAIT_SECONDS)
    return merged
