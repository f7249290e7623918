"""Brings one store's speakers into another, and loses no newer enrolment, erasure or opt-out."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tembr.core.errors import TembrError
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.store import opt_outs
from tembr.store.database import LONG_WAIT_SECONDS
from tembr.store.journal import EVENTS, FINGERPRINTS, LOGINS, Entry, Journal
from tembr.store.reader import HASH_SECRET_OWNER, StoreReader
from tembr.store.records import StoredSpeaker
from tembr.store.store import Store
from tembr.store.writer import Enrolled, StoreWriter

# Short transactions keep a live service answering.
_PAGE = 250


@dataclass
class Merged:
    copied: int = 0
    present: int = 0  # the target's own enrolment is as new, and was kept
    erased: int = 0
    # Ids that both hold, from enrolments of their own. Neither may silently replace the other.
    conflicts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Page:
    enrolled: list[Enrolled]
    journals: Mapping[Journal, list[Entry]]

    @classmethod
    def read(cls, reader: StoreReader, after: str) -> "_Page":
        speakers = reader.page(after, _PAGE)
        return cls(
            list(zip(speakers, reader.recordings_of(speakers), strict=True)),
            {each: each.entries(reader, speakers) for each in (EVENTS, FINGERPRINTS, LOGINS)},
        )


def _models(source: Store) -> dict[str, VoiceprintModel]:
    with source.reading(LONG_WAIT_SECONDS) as reader:
        files = {graph_id: reader.model_file(graph_id) for graph_id in reader.state.models}
    return {graph_id: VoiceprintModel(file) for graph_id, file in files.items() if file}


def _prepare_if_empty(source: Store, target: Store, models: Mapping[str, VoiceprintModel]) -> None:
    secret = source.state().hash_secret
    with target.writing(LONG_WAIT_SECONDS) as writer:
        if writer.has_any():
            return
        if not writer.erasures() and not opt_outs.listed(writer):
            # The same secret keeps the audit log's hashes and the erasures' meaning.
            writer.advance(hash_secret=writer.cipher.seal(secret, HASH_SECRET_OWNER))
        if models:
            writer.set_model(next(iter(models.values())))


def _merge_erasures(source: Store, target: Store) -> None:
    with source.reading(LONG_WAIT_SECONDS) as reader:
        erasures = reader.erasures()
    with target.reading(LONG_WAIT_SECONDS) as reader:
        known = set(reader.erasures())
    missing = [erasure for erasure in erasures if erasure not in known]
    for start in range(0, len(missing), _PAGE):
        with target.writing_batch() as writer:
            writer.erase(*missing[start : start + _PAGE])


def _merge_opt_outs(source: Store, target: Store) -> None:
    with source.reading(LONG_WAIT_SECONDS) as reader:
        offered, secrets = opt_outs.listed(reader), opt_outs.hash_secrets(reader)
    for start in range(0, len(offered), _PAGE):
        page = offered[start : start + _PAGE]
        with target.writing_batch() as writer:
            opt_outs.add_hash_secrets(writer, secrets)
            own = opt_outs.listed(writer, [each.speaker_hash for each in page])
            changed_at = {each.speaker_hash: each.changed_at for each in own}
            newer = [
                each for each in page if each.changed_at > changed_at.get(each.speaker_hash, 0)
            ]
            opt_outs.put(writer, newer)
    # The target may have enrolled someone of whose opt-out it did not know.
    for speakers in target.pages() if offered else ():
        with target.reading() as reader:
            barred = opt_outs.barred_among(reader, [each.id for each in speakers])
        if barred:
            with target.writing_batch() as writer:
                gone = (each for each in speakers if each.id in barred)
                writer.erase(*(writer.erasure_of(each, time.time()) for each in gone))


def _wanted(page: _Page, writer: StoreWriter, merged: Merged) -> list[Enrolled]:
    speakers = [speaker for speaker, _ in page.enrolled]
    ids = [speaker.id for speaker in speakers]
    present = {own.id: own for own in writer.with_ids(ids)}
    erased, barred = writer.erased_among(speakers), opt_outs.barred_among(writer, ids)
    wanted = []
    for speaker, recordings in page.enrolled:
        own = present.get(speaker.id)
        if own and own.serial != speaker.serial and own.created_at < speaker.updated_at:
            merged.conflicts.append(speaker.id)
        elif own and own.updated_at >= speaker.updated_at:
            merged.present += 1
        elif not own and (speaker.serial in erased or speaker.id in barred):
            merged.erased += 1
        else:
            wanted.append((speaker, recordings))
    merged.copied += len(wanted)
    return wanted


def _put(
    wanted: Sequence[Enrolled], writer: StoreWriter, models: Mapping[str, VoiceprintModel]
) -> None:
    for graph_id in {speaker.graph_id for speaker, _ in wanted} - writer.state.models.keys():
        if graph_id not in models:
            raise TembrError("storage_unavailable", "The model changed meanwhile. Run this again.")
        writer.add_former_model(models[graph_id])
    graph_ids = list(writer.state.models)
    if graph_ids != list(models):  # then another of the models may be the one to judge a speaker
        wanted = [(speaker.holding(own, graph_ids), own) for speaker, own in wanted]
    writer.put_all(wanted)


def _merge_activity(page: _Page, writer: StoreWriter) -> None:
    """Also for speakers who were there already, since requests change no enrolment."""
    active = {entry.speaker_id for entries in page.journals.values() for entry in entries}
    held: dict[str, StoredSpeaker] = {}
    for speaker, _ in page.enrolled:
        theirs = speaker.standing
        is_active = speaker.id in active or theirs.matched_at
        if is_active and (own := writer.held(speaker.id)) and own.serial == speaker.serial:
            held[own.id] = own
            if theirs.idle_since > own.standing.idle_since:
                later = {"idle_since": theirs.idle_since, "matched_at": theirs.matched_at}
                writer.set_standing(own, replace(own.standing, **later))  # type: ignore[arg-type]
    if not held:
        return
    unchanged = {
        each.id for each, _ in page.enrolled if held.get(each.id, each).version == each.version
    }
    for journal, entries in page.journals.items():
        known = {each[:2] for each in journal.entries(writer, list(held.values()))}
        for entry in entries:
            is_outdated = journal is LOGINS and entry.speaker_id not in unchanged
            if entry.speaker_id in held and entry[:2] not in known and not is_outdated:
                journal.add(writer, held[entry.speaker_id], entry.content, entry.moment_ns)


def merge(source: Store, target: Store) -> Merged:
    """Each speaker arrives whole or not at all, so an interrupted merge can simply be run again."""
    models, merged, after = _models(source), Merged(), ""
    _prepare_if_empty(source, target, models)
    # First, so that an id which was erased and enrolled again makes room for its successor, and
    # one whose opt-out was lifted is let in.
    _merge_erasures(source, target)
    _merge_opt_outs(source, target)
    while True:
        with source.reading() as reader:
            page = _Page.read(reader, after)
        if not page.enrolled:
            break
        with target.writing_batch() as writer:
            _put(_wanted(page, writer, merged), writer, models)
            _merge_activity(page, writer)
        after = page.enrolled[-1][0].id
    _merge_erasures(source, target)
    return merged
