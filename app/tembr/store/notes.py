"""The changes that a request makes to one speaker, without the gallery's lock."""

import sqlalchemy as sa

from tembr.store import schema
from tembr.store.reader import StoreReader
from tembr.store.records import Standing, StoredSpeaker

_UPDATE = sa.update(schema.speakers).where(schema.speakers.c.id == sa.bindparam("speaker_id"))


class NoteWriter(StoreReader):
    def held(self, speaker_id: str) -> StoredSpeaker | None:
        """The speaker, whom nobody else can change or erase until this transaction ends."""
        written = {"speaker_id": speaker_id, "written_in": self.state.revision}
        # If no row was held, one that has appeared since is not held either.
        return (
            self.speaker(speaker_id) if self.connection.execute(_UPDATE, written).rowcount else None
        )

    def set_standing(self, speaker: StoredSpeaker, standing: Standing) -> None:
        if standing != speaker.standing:
            self.connection.execute(_UPDATE, {"speaker_id": speaker.id, **vars(standing)})
