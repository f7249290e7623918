"""The routes that list and erase speakers."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from starlette.convertors import PathConvertor, register_url_convertor

from tembr import replies
from tembr.api.admitted_route import AdmittedRoute
from tembr.api.dependencies import TAKES_KEY, TheCaller, TheService
from tembr.api.problems import documented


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


@router.get("/speakers")
def list_speakers(
    service: TheService, limit: Annotated[int, Query(ge=1, le=1000)] = 100, cursor: str = ""
) -> replies.SpeakerPage:
    """List the speakers, in the order of their ids."""
    return service.listing.speakers(limit, cursor)


@router.get("/speakers/{speaker_id:any_text}", responses=documented(404))
def get_speaker(speaker_id: SpeakerId, service: TheService) -> replies.Speaker:
    """Show one speaker and the quality of their recordings."""
    return service.listing.speaker(speaker_id)


@router.delete("/speakers/{speaker_id:any_text}", status_code=204, responses=documented(404))
def delete_speaker(speaker_id: SpeakerId, service: TheService, caller: TheCaller) -> None:
    """Erase a speaker for good."""
    service.erasing.erase(caller, speaker_id)
