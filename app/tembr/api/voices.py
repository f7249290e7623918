"""The routes that take audio."""

from typing import Annotated

from fastapi import APIRouter, File, Response

from tembr import replies
from tembr.api.access import Role
from tembr.api.admitted_route import AdmittedRoute
from tembr.api.dependencies import TAKES_KEY, TheCaller, TheKey, TheMetrics, TheService
from tembr.api.forms import EnrolForm, GenderForm, IdentifyForm, VerifyForm, upload
from tembr.api.problems import documented
from tembr.service.identification import Search

router = APIRouter(
    route_class=AdmittedRoute,
    tags=["Voices"],
    dependencies=[TAKES_KEY],
    responses=documented(401, 403, 408, 413, 422, 503),
)


@router.post(
    "/enroll",
    status_code=201,
    response_description="A new speaker",
    responses={
        200: {"model": replies.Enrolment, "description": "A known speaker"},
        **documented(409),
    },
)
def enroll(
    form: Annotated[EnrolForm, File()],
    response: Response,
    service: TheService,
    key: TheKey,
    caller: TheCaller,
    metrics: TheMetrics,
) -> replies.Enrolment:
    """Store a speaker's recordings, all or none. Twenty seconds of speech are advised."""
    application = form.application(form.speaker_id)
    key.require(Role.ADMIN if application.needs_admin else Role.ENROL)
    uploads = [upload(file) for file in form.files]
    speaker, is_new = service.enrolment.enrol(caller, application, uploads, form.audio)
    if speaker.duplicate:
        metrics.flags.labels("/enroll", "duplicate").inc()
    response.status_code = 201 if is_new else 200
    return speaker


@router.post("/identify", responses=documented(404, 429))
def identify(
    form: Annotated[IdentifyForm, File()],
    service: TheService,
    key: TheKey,
    caller: TheCaller,
    metrics: TheMetrics,
) -> replies.Identification:
    """Tell which enrolled speaker is speaking, if any."""
    key.require(Role.ADMIN if form.with_spectra else Role.QUERY)
    search = Search(form.top_k, form.candidates or None, form.method, form.with_spectra)
    reply = service.identification.identify(caller, form.probe, search)
    metrics.count("/identify", reply)
    return reply


@router.post("/verify", responses=documented(404, 409, 429))
def verify(
    form: Annotated[VerifyForm, File()], service: TheService, caller: TheCaller, metrics: TheMetrics
) -> replies.Verification:
    """Tell whether this is the speaker it claims to be."""
    reply = service.verification.verify(caller, form.speaker_id, form.probe)
    metrics.count("/verify", reply)
    return reply


@router.post("/gender")
def gender(
    form: Annotated[GenderForm, File()], service: TheService, metrics: TheMetrics
) -> replies.GenderAnswer:
    """Tell whether a voice sounds male or female. That is not who a person is."""
    reply = service.gender.answer(upload(form.file), form.method, form.audio)
    metrics.decisions.labels("/gender", reply.gender).inc()
    return reply
