"""The browser's token, and the proof that a request comes from one of our own pages."""

import hmac
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import Response

from myopolar.domain.errors import ForbiddenError

_COOKIE = "myopolar_session"
_ATTEMPT_S = 15 * 60
_LONGEST_PAGE = 1000  # a browser drops a cookie of 4 kB


def token_of(request: Request) -> str:
    """Empty if the browser has none."""
    return request.cookies.get(_COOKIE, "")


def give_token(request: Request, response: Response, token: str) -> Response:
    """It goes only to the pages, no script can read it, and it ends with the browser."""
    return _set(request, response, _COOKIE, token)


def give_attempt(
    request: Request, response: Response, state: str, secret: str, page: str
) -> Response:
    """A cookie for each sign-in at the provider, so that two tabs do not undo each other."""
    page = quote(page, safe="")
    value = f"{secret}:{page * (len(page) <= _LONGEST_PAGE)}"
    return _set(request, response, _attempt(state), value, "/sign-in/oidc", _ATTEMPT_S)


def attempt_of(request: Request, state: str) -> tuple[str, str]:
    """The secret and the wanted page. Both are empty if this browser began no such sign-in."""
    secret, _, page = request.cookies.get(_attempt(state), "").partition(":")
    return secret, unquote(page)


def end_attempt(request: Request, response: Response, state: str) -> Response:
    """Each is good for one answer."""
    return _set(request, response, _attempt(state), "", "/sign-in/oidc", 0)


def _attempt(state: str) -> str:
    return f"myopolar_sign_in_{state[:12]}"


def _set(
    request: Request,
    response: Response,
    name: str,
    value: str,
    path: str = "",
    max_age: int | None = None,
) -> Response:
    # Lax, since a browser that comes back from the provider would leave out a strict cookie.
    secure, path = request.url.scheme == "https", request.scope["root_path"] + path
    response.set_cookie(
        name, value, max_age, path=path, secure=secure, httponly=True, samesite="lax"
    )
    return response


def proof_for(token: str) -> str:
    """What our forms carry against cross-site request forgery."""
    return hmac.new(token.encode(), b"csrf", "sha256").hexdigest()


def check_proof(request: Request, proof: str) -> None:
    """Refuse a change that another site could have asked for."""
    expected = proof_for(token_of(request))
    _refuse_unless(_is_ours(request) and hmac.compare_digest(proof.encode(), expected.encode()))


def check_origin(request: Request) -> None:
    """For signing out, which must work from a page of any age and so can ask for no proof."""
    _refuse_unless(_is_ours(request))


def _is_ours(request: Request) -> bool:
    # Another site's post comes without the cookie. A sibling host can plant a cookie whose proof it
    # knows, but cannot forge this header.
    site = request.headers.get("sec-fetch-site", "same-origin")
    return bool(token_of(request)) and site in ("same-origin", "none")


def _refuse_unless(allowed: bool) -> None:
    if not allowed:
        raise ForbiddenError(
            "This form is out of date or came from another site, or cookies are off. "
            "Load the page again and repeat the step."
        )
