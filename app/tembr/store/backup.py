"""Backups are SQLite databases. Making one and restoring one are the same merge."""

import os
from contextlib import closing
from pathlib import Path

from tembr.settings import Settings
from tembr.store import backup_file, opt_outs
from tembr.store.cipher import Cipher
from tembr.store.database import LONG_WAIT_SECONDS
from tembr.store.merge import Merged, merge
from tembr.store.sqlite import NamelessSqlite
from tembr.store.store import Store, ciphers_of, old_cipher_of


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
            erases = bool(reader.erasures() or opt_outs.listed(reader))
        with closing(Store.from_settings(settings, create=True)) as store:
            merged = merge(backup, store)
            if erases:
                store.require_no_remains(LONG_WAIT_SECONDS)
    return merged
