"""Enrols a whole customer base, past any bad files."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from tembr.client import Client, EnrolmentFields, ServiceError
from tembr.manifest import Clip, by_speaker, read_manifest
from tembr.progress import remark, track
from tembr.replies import Speaker

# As many as a request may hold, since later batches must each prove to be the speaker.
_BATCH_FILES = 200
# Sending fewer files would not help, or would get a fraudster in by their least typical one.
_ABOUT_THE_SPEAKER = {"opted_out", "speaker_exists", "watchlist"}


def _is_unavailable(error: BaseException) -> bool:
    return isinstance(error, ServiceError) and error.problem.status == 503


@retry(
    retry=retry_if_exception(_is_unavailable),
    wait=wait_exponential(),  # 1, 2, 4, 8 and 16 seconds
    stop=stop_after_attempt(6),
    reraise=True,
)
def _add(client: Client, clips: Sequence[Clip], fields: EnrolmentFields) -> Speaker:
    """`add` counts a recording once, so both a retry and a second run are safe."""
    return client.enroll(clips[0].speaker, [clip.path for clip in clips], mode="add", **fields)


def _sent(
    client: Client, clips: list[Clip], fields: EnrolmentFields, refused: dict[str, str]
) -> Iterator[Speaker]:
    given = len(clips)
    while clips:
        try:
            yield _add(client, clips, fields)
            return
        except OSError as error:
            culprit = [str(clip.path) for clip in clips].index(str(error.filename))
            cause = f"{error.strerror}."
        except ServiceError as error:
            problem = error.problem
            if problem.status not in (409, 413, 422):
                raise
            if problem.code in _ABOUT_THE_SPEAKER:
                refused.update({str(clip.path): error.cause for clip in clips})
                return
            if len(clips) > 1 and (problem.status == 413 or problem.file_index is None):
                for half in (clips[: len(clips) // 2], clips[len(clips) // 2 :]):
                    yield from _sent(client, half, fields, refused)
                return
            if problem.code == "different_voice" and given > 1 and 2 * (len(clips) - 1) <= given:
                # Going on would let the order of the files decide whose id this is.
                cause = "This speaker's files hold different voices, and none is in the majority."
                refused.update({str(clip.path): cause for clip in clips})
                return
            culprit = problem.file_index or 0
            cause = error.cause
        refused[str(clips.pop(culprit).path)] = cause


def enrol_all(client: Client, source: Path, fields: EnrolmentFields) -> list[dict[str, Any]]:
    listed = read_manifest(source, must_exist=False)
    speakers = by_speaker([clip for clip in listed if clip.role != "probe"])
    if probes := sum(clip.role == "probe" for clip in listed):
        remark(f"Leaving out {probes} clips whose role is probe.")
    results: list[dict[str, Any]] = []
    for name, own in track(speakers.items(), f"Enrolling {len(speakers)} speakers"):
        result: dict[str, Any] = {"speaker_id": name, "status": "not_enrolled"}
        refused: dict[str, str] = {}
        for side, group in groupby(
            own, lambda clip: fields.get("channel") if clip.channel is None else clip.channel
        ):
            clips = list(group)
            own_fields: EnrolmentFields = {**fields, "channel": side}
            for start in range(0, len(clips), _BATCH_FILES):
                for reply in _sent(
                    client, clips[start : start + _BATCH_FILES], own_fields, refused
                ):
                    result = reply.model_dump(mode="json", exclude={"recordings"})
        results.append({**result, "files_refused": len(refused), "refused": refused})
    for result in results:
        for path, cause in result["refused"].items():
            remark(f"Refused {path}: {cause}")
    return results
