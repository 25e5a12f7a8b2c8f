"""What pages ask for: who is signed in and allowed the action, with every change checked."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, TypeAdapter

from myopolar.api.dependencies import Revision, service_of
from myopolar.domain.caller import Caller
from myopolar.service.access import Action, authorize
from myopolar.service.core import Service
from myopolar.service.sessions import Sessions
from myopolar.web.cookies import check_proof, token_of

Model = TypeVar("Model", bound=BaseModel)

_FORM = "application/x-www-form-urlencoded"
_REVISION: TypeAdapter[int | None] = TypeAdapter(Revision)


@dataclass(frozen=True, slots=True)
class PageRequest:
    """One request by someone who is signed in. `fields` is the query, or the posted form."""

    request: Request
    service: Service
    caller: Caller
    fields: Mapping[str, str]

    @property
    def study_id(self) -> str:
        return str(self.request.path_params["study_id"])

    @property
    def revision(self) -> int | None:
        return _REVISION.validate_python(self.fields.get("revision"))

    def parsed(self, model: type[Model]) -> Model:
        """The fields that the model knows and that were filled in."""
        known = {k: v for k, v in self.fields.items() if k in model.model_fields and v.strip()}
        return model.model_validate(known)


def _allowed(action: Action, active: bool = True) -> Callable[[Request], Awaitable[PageRequest]]:
    # FastAPI's own form parameters would read the body before the caller is known.
    async def asked(request: Request) -> PageRequest:
        service = service_of(request)
        sessions = Sessions(service.database)
        caller = await run_in_threadpool(sessions.caller, token_of(request), active)
        request.state.caller = caller
        authorize(caller, action)
        fields = await posted(request) if request.method == "POST" else request.query_params
        return PageRequest(request, service, caller, fields)

    return asked


ToView = Annotated[PageRequest, Depends(_allowed("view"))]
ToPoll = Annotated[PageRequest, Depends(_allowed("view", active=False))]  # prolongs no session
ToSubmit = Annotated[PageRequest, Depends(_allowed("submit"))]
ToReanalyse = Annotated[PageRequest, Depends(_allowed("reanalyse"))]
ToRead = Annotated[PageRequest, Depends(_allowed("read"))]
ToErase = Annotated[PageRequest, Depends(_allowed("erase"))]
ToAdminister = Annotated[PageRequest, Depends(_allowed("administer"))]


async def posted(request: Request) -> dict[str, str]:
    """The fields of one of our own forms. A script's proof comes ahead, so no upload is read."""
    if (proof := request.headers.get("x-csrf-token")) is not None:
        check_proof(request, proof)
        if not request.headers.get("content-type", "").startswith(_FORM):
            return {}
    async with request.form(max_files=0) as form:
        fields = {
            name: str(value).encode(errors="replace").decode() for name, value in form.items()
        }
    check_proof(request, proof or fields.get("csrf", ""))
    return fields
