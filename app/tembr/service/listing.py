"""Showing who is enrolled."""

from dataclasses import dataclass

from tembr import replies
from tembr.core.errors import TembrError
from tembr.core.speaker_id import speaker_id as valid_id
from tembr.service import describe
from tembr.service.gallery import unknown_speaker
from tembr.store.store import Store


@dataclass(frozen=True)
class Listing:
    store: Store

    def speaker(self, speaker_id: str) -> replies.Speaker:
        speaker_id = valid_id(speaker_id)
        with self.store.reading() as reader:
            if not (speaker := reader.speaker(speaker_id)):
                raise unknown_speaker(speaker_id)
            return describe.speaker(speaker, reader.recordings(speaker))

    def speakers(self, limit: int, cursor: str | None) -> replies.SpeakerPage:
        try:
            after = valid_id(bytes.fromhex(cursor).decode()) if cursor else ""
        except (ValueError, TembrError) as error:
            detail = "`cursor` must be the `next_cursor` of an earlier page."
            raise TembrError("invalid_request", detail) from error
        with self.store.reading() as reader:
            page = reader.page(after, limit + 1)
        last = page[limit - 1].id.encode() if len(page) > limit else None
        return replies.SpeakerPage(
            speakers=[describe.summary(speaker) for speaker in page[:limit]],
            next_cursor=last.hex() if last else None,
        )
