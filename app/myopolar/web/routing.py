"""Routes that know who is signed in, and that check every change for forgery."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from inspect import iscoroutinefunction
from typing import Literal, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from myopolar.api.dependencies import Revision, service_of
from myopolar.domain.caller import Caller
from myopolar.domain.errors import RefusedError
from myopolar.domain.fields import explain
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


def route(
    method: Literal["GET", "POST"],
    path: str,
    handler: Callable[[PageRequest], Response] | Callable[[PageRequest], Awaitable[Response]],
    action: Action = "view",
    active: bool = True,
) -> Route:
    """A page. One that browsers ask for by themselves is not `active`, and prolongs no session."""

    async def endpoint(request: Request) -> Response:
        service = service_of(request)
        sessions = Sessions(service.database)
        caller = await run_in_threadpool(sessions.caller, token_of(request), active)
        request.state.caller = caller
        authorize(caller, action)
        fields = await posted(request) if method == "POST" else request.query_params
        asked = PageRequest(request, service, caller, fields)
        try:
            if iscoroutinefunction(handler):
                response = await handler(asked)
            else:
                response = await run_in_threadpool(handler, asked)
        except ValidationError as error:
            raise RefusedError(f"That needs correcting: {explain(error)}.") from None
        assert isinstance(response, Response)
        return response

    return Route(path, endpoint, methods=[method])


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
