"""The routes that list, look after and erase speakers."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, ConfigDict
from starlette.convertors import PathConvertor, register_url_convertor

from tembr import replies
from tembr.api import forms
from tembr.api.admitted_route import AdmittedRoute
from tembr.api.dependencies import TAKES_KEY, TheCaller, TheService
from tembr.api.problems import documented
from tembr.core.decisions import Kind


class _AnyText(PathConvertor):
    # Starlette's own pattern drops a final newline, and would then find another speaker.
    regex = r"[\s\S]*"


register_url_convertor("any_text", _AnyText())
SpeakerId = Annotated[str, Path(description="Percent-encoded.", examples=["customer-1042"])]
router = APIRouter(
    route_class=AdmittedRoute,
    tags=["Speakers"],
    dependencies=[TAKES_KEY],
    responses=documented(401, 403, 422, 503),
)


Limit = Annotated[int, Query(ge=1, le=1000)]


class OptOutBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    speaker_id: forms.SpeakerId


@router.get("/speakers")
def list_speakers(
    service: TheService,
    limit: Limit = 100,
    cursor: str = "",
    prefix: Annotated[str, Query(max_length=256, pattern=r"^[^\x00]*$")] = "",
    kind: Kind | Literal[""] = "",
    unmoved: Annotated[bool, Query(description="Only those of a former model.")] = False,
) -> replies.SpeakerPage:
    """List the speakers, in the order of their ids."""
    return service.listing.speakers(
        limit, cursor, prefix=prefix, kind=kind or None, unmoved=unmoved
    )


@router.get("/speakers/{speaker_id:any_text}", responses=documented(404))
def get_speaker(
    speaker_id: SpeakerId, service: TheService, caller: TheCaller
) -> replies.SpeakerRecord:
    """Show one speaker and the quality of their recordings. This is audited."""
    return service.listing.speaker(caller, speaker_id)


@router.delete("/speakers/{speaker_id:any_text}", status_code=204, responses=documented(404))
def delete_speaker(speaker_id: SpeakerId, service: TheService, caller: TheCaller) -> None:
    """Erase a speaker for good."""
    service.erasing.erase(caller, speaker_id)


@router.delete("/recordings/{recording_id}", status_code=204, responses=documented(404, 409))
def delete_recording(recording_id: str, service: TheService, caller: TheCaller) -> None:
    """Remove one recording, and rebuild its speaker's voiceprint from the others."""
    service.erasing.remove_recording(caller, recording_id)


@router.get("/events")
def list_events(
    service: TheService,
    caller: TheCaller,
    speaker_id: str | None = None,
    limit: Limit = 100,
    cursor: str = "",
) -> replies.EventPage:
    """List what happened to a speaker, or to all, the newest first."""
    return service.listing.events(caller, speaker_id, limit, cursor)


@router.delete("/lockouts/{speaker_id:any_text}", status_code=204, responses=documented(404))
def clear_lockout(speaker_id: SpeakerId, service: TheService, caller: TheCaller) -> None:
    """Clear a speaker's failed attempts."""
    service.listing.clear_lockout(caller, speaker_id)


@router.post("/opt-outs", status_code=201, responses=documented(408, 413))
def opt_out(body: OptOutBody, service: TheService, caller: TheCaller) -> replies.OptOut:
    """Erase a speaker, and bar the id from being enrolled again."""
    return service.erasing.opt_out(caller, body.speaker_id)


@router.delete("/opt-outs/{speaker_id:any_text}", status_code=204, responses=documented(404))
def lift_opt_out(speaker_id: SpeakerId, service: TheService, caller: TheCaller) -> None:
    """Let the id be enrolled again."""
    service.erasing.lift_opt_out(caller, speaker_id)
