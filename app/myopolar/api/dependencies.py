"""What routes ask for: the service, and a caller who is allowed the action."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from myopolar.domain.caller import Caller
from myopolar.service.access import Action, authorize
from myopolar.service.core import Service

_bearer = HTTPBearer(auto_error=False, description="A key from `myopolar keys create`.")


def service_of(request: Request) -> Service:
    """The service that this request reached."""
    service: Service = request.app.state.service
    return service


async def _service(request: Request) -> Service:
    return service_of(request)


def _allowed(action: Action) -> Callable[..., Awaitable[Caller]]:
    # The service checks again; checking here refuses a caller before their body is read.
    async def caller(
        request: Request, key: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
    ) -> Caller:
        found = await service_of(request).keys.authenticate(key.credentials if key else None)
        authorize(found, action)
        return found

    return caller


TheService = Annotated[Service, Depends(_service)]
Submitter = Annotated[Caller, Depends(_allowed("submit"))]
Viewer = Annotated[Caller, Depends(_allowed("view"))]
Reader = Annotated[Caller, Depends(_allowed("read"))]
Admin = Annotated[Caller, Depends(_allowed("administer"))]

Revision = Annotated[int | None, Query(ge=1, le=10**6, description="By default, the latest.")]
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for the study to end.")]
