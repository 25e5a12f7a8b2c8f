"""Signing in, with a password or through the provider; signing out; changing one's password."""

import hmac
import logging
from urllib.parse import urlencode

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, RedirectResponse, Response

from myopolar.api.dependencies import service_of
from myopolar.domain.errors import (
    BusyError,
    ForbiddenError,
    MyopolarError,
    NotFoundError,
    RefusedError,
    UnauthenticatedError,
    UnavailableError,
)
from myopolar.domain.final import spoken
from myopolar.service import passwords
from myopolar.service.accounts import Accounts
from myopolar.service.sessions import Sessions, new_token
from myopolar.settings import Provider
from myopolar.web.cookies import (
    attempt_of,
    check_origin,
    end_attempt,
    give_attempt,
    give_token,
    proof_for,
    token_of,
)
from myopolar.web.dependencies import PageRequest, ToPoll, ToView, posted
from myopolar.web.rendering import go_to, render

router = APIRouter()

log = logging.getLogger(__name__)

_CALLBACK = "/sign-in/oidc/callback"


@router.get("/sign-in")
def _sign_in_page(request: Request) -> Response:
    return _form(request)


def _form(
    request: Request, status: int = 200, name: str = "", error: str = "", page: str = ""
) -> Response:
    # The form's proof needs a token before there is a session. Signing in replaces it.
    token, service = token_of(request) or new_token(), service_of(request)
    page = page or _wanted(request)
    context = {
        "csrf": proof_for(token),
        "name": name,
        "error": error,
        "no_accounts": not Accounts(service.database).every(),
        "provider": bool(service.settings.oidc),
        "provider_down": status == UnavailableError.status,
        "onward": f"?{urlencode({'next': page})}" if page else "",
    }
    return give_token(request, render(request, "sign_in.html", status, **context), token)


@router.post("/sign-in")
async def _sign_in(request: Request) -> Response:
    fields = await posted(request)
    name, password = fields.get("name", ""), fields.get("password", "")
    sessions = Sessions(service_of(request).database)
    try:
        token = await run_in_threadpool(sessions.sign_in, name, password, _address(request))
    except (UnauthenticatedError, BusyError) as error:
        return await run_in_threadpool(_form, request, _status(error), name, str(error))
    return _enter(request, token, _wanted(request))


@router.get("/sign-in/oidc")
async def _go_to_provider(request: Request) -> Response:
    from myopolar.service import oidc  # Authlib is slow to import, and many sites have no provider

    attempt = oidc.Attempt(new_token(), _return_url(request))
    try:
        response = RedirectResponse(await oidc.authorization_url(_provider(request), attempt), 303)
    except UnavailableError as error:
        return await _turned_back(request, error)
    state = attempt.derived("state")
    return give_attempt(request, response, state, attempt.secret, _wanted(request))


@router.get(_CALLBACK)
async def _back_from_provider(request: Request) -> Response:
    from myopolar.service import directory, oidc

    provider, state = _provider(request), request.query_params.get("state", "")
    secret, page = attempt_of(request, state)
    attempt = oidc.Attempt(secret, _return_url(request))
    if not (secret and hmac.compare_digest(state.encode(), attempt.derived("state").encode())):
        stale = (
            "That sign-in is too old or began in another browser, or cookies are off. Try again."
        )
        return await _turned_back(request, ForbiddenError(stale))
    try:
        person = await directory.identify(provider, attempt, request.query_params)
        token = await run_in_threadpool(directory.sign_in, service_of(request).database, person)
    except (ForbiddenError, UnavailableError) as error:
        return end_attempt(request, await _turned_back(request, error, page), state)
    return end_attempt(request, _enter(request, token, page), state)


async def _turned_back(request: Request, error: MyopolarError, page: str = "") -> Response:
    log.warning("sign-in through the provider failed", extra={"facts": {"cause": str(error)}})
    return await run_in_threadpool(_form, request, error.status, "", str(error), page)


def _provider(request: Request) -> Provider:
    if provider := service_of(request).settings.oidc:
        return provider
    raise NotFoundError("No provider is set.")


def _return_url(request: Request) -> str:
    """The provider accepts only those that are registered, so a false `Host` gains nothing."""
    return str(request.url.replace(path=request.scope["root_path"] + _CALLBACK, query=""))


def _wanted(request: Request) -> str:
    return request.query_params.get("next", "")


def _enter(request: Request, token: str, page: str) -> Response:
    # Whatever `page` holds, it is put after our own prefix and so cannot name another host.
    return give_token(request, go_to(request, f"/{page.lstrip('/')}"), token)


@router.post("/sign-out")
def _sign_out(request: Request) -> Response:
    response = go_to(request, "/sign-in")
    if token := token_of(request):
        check_origin(request)
        Sessions(service_of(request).database).sign_out(token)
        give_token(request, response, new_token())
    return response


@router.get("/account")
def _account_page(asked: ToView) -> Response:
    return _account(asked)


def _account(asked: PageRequest, status: int = 200, error: str = "") -> Response:
    if not Accounts(asked.service.database).is_local(asked.caller):
        signer = spoken(asked.caller.signs_as or "")
        return render(asked.request, "directory_account.html", status, signer=signer)
    context = {"error": error, "changed": "changed" in asked.fields, "shortest": passwords.SHORTEST}
    return render(asked.request, "account.html", status, **context)


@router.post("/account")
def _change_password(asked: ToView) -> Response:
    old, new, again = (asked.fields.get(name, "") for name in ("old", "new", "again"))
    if new != again:
        return _account(asked, 422, "The two new passwords differ. Type them again.")
    sessions = Sessions(asked.service.database)
    try:
        token = sessions.change_password(asked.caller, old, new, _address(asked.request))
    except UnauthenticatedError:
        return _account(asked, 403, "The present password is wrong.")
    except (BusyError, RefusedError) as error:
        return _account(asked, error.status, str(error))
    return give_token(asked.request, go_to(asked.request, "/account?changed"), token)


@router.get("/session")
def _session(asked: ToPoll) -> Response:
    return _still_here(asked)


@router.post("/session")
def _still_here(asked: ToView) -> Response:
    return JSONResponse({"user": asked.caller.name, "csrf": proof_for(token_of(asked.request))})


def _address(request: Request) -> str:
    return request.client.host if request.client else "unknown"


def _status(error: UnauthenticatedError | BusyError) -> int:
    return error.status if isinstance(error, BusyError) else 403  # 401 would need a challenge
