"""Turns encryption on, or changes its key."""

import sqlalchemy as sa

from tembr.store import schema
from tembr.store.cipher import Cipher
from tembr.store.store import Store
from tembr.store.transaction import HASH_SECRET_OWNER


def rekey(store: Store, new: Cipher) -> int:
    """Returns the number of speakers. It is one transaction, so a kill leaves the old key whole."""
    old, count = store.cipher, 0
    with store.writing() as writer:
        run = writer.connection.execute
        for page in writer.pages():
            count += len(page)
            for speaker in page:
                row = sa.select(schema.speakers.c.voiceprint).filter_by(serial=speaker.serial)
                sealed = new.seal(old.open(run(row).scalar_one(), speaker.id), speaker.id)
                run(
                    sa.update(schema.speakers).filter_by(serial=speaker.serial),
                    {"voiceprint": sealed},
                )
                own = {"speaker_serial": speaker.serial}
                for each in run(sa.select(schema.recordings).filter_by(**own)).all():
                    sealed = new.seal(old.open(each.features, speaker.id), speaker.id)
                    key = {**own, "position": each.position, "graph_id": each.graph_id}
                    run(sa.update(schema.recordings).filter_by(**key), {"features": sealed})
        writer.cipher = new
        secret = new.seal(writer.state.hash_secret, HASH_SECRET_OWNER)
        writer.advance(None, key_check=new.check, hash_secret=secret)
    store.cipher = new
    store.database.compact()
    return count
