"""Signing in and out, and changing one's password."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from myopolar.api.dependencies import service_of
from myopolar.domain.errors import BusyError, RefusedError, UnauthenticatedError
from myopolar.service import passwords
from myopolar.service.accounts import Accounts
from myopolar.service.sessions import Sessions, new_token
from myopolar.web.cookies import check_origin, give_token, proof_for, token_of
from myopolar.web.rendering import go_to, render
from myopolar.web.routing import PageRequest, posted, route


def _form(request: Request, status: int = 200, name: str = "", error: str = "") -> Response:
    # The form's proof needs a token before there is a session. Signing in replaces it.
    token = token_of(request) or new_token()
    empty = not Accounts(service_of(request).database).every()
    context = {"csrf": proof_for(token), "name": name, "error": error, "no_accounts": empty}
    return give_token(request, render(request, "sign_in.html", status, **context), token)


async def _sign_in(request: Request) -> Response:
    fields = await posted(request)
    name, password = fields.get("name", ""), fields.get("password", "")
    sessions = Sessions(service_of(request).database)
    try:
        token = await run_in_threadpool(sessions.sign_in, name, password, _address(request))
    except (UnauthenticatedError, BusyError) as error:
        return await run_in_threadpool(_form, request, _status(error), name, str(error))
    # Whatever this holds, it is put after our own prefix and so cannot name another host.
    wanted = request.query_params.get("next", "").lstrip("/")
    return give_token(request, go_to(request, f"/{wanted}"), token)


def _sign_out(request: Request) -> Response:
    response = go_to(request, "/sign-in")
    if token := token_of(request):
        check_origin(request)
        Sessions(service_of(request).database).sign_out(token)
        give_token(request, response, new_token())
    return response


def _account(asked: PageRequest, status: int = 200, error: str = "") -> Response:
    context = {"error": error, "changed": "changed" in asked.fields, "shortest": passwords.SHORTEST}
    return render(asked.request, "account.html", status, **context)


def _change_password(asked: PageRequest) -> Response:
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


def _still_here(asked: PageRequest) -> Response:
    return JSONResponse({"user": asked.caller.name, "csrf": proof_for(token_of(asked.request))})


def _address(request: Request) -> str:
    return request.client.host if request.client else "unknown"


def _status(error: UnauthenticatedError | BusyError) -> int:
    return error.status if isinstance(error, BusyError) else 403  # 401 would need a challenge


ROUTES = [
    Route("/sign-in", _form),
    Route("/sign-in", _sign_in, methods=["POST"]),
    Route("/sign-out", _sign_out, methods=["POST"]),
    route("GET", "/account", _account),
    route("POST", "/account", _change_password),
    route("GET", "/session", _still_here, active=False),
    route("POST", "/session", _still_here),
]
