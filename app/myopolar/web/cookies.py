"""The browser's token, and the proof that a request comes from one of our own pages."""

import hmac

from starlette.requests import Request
from starlette.responses import Response

from myopolar.domain.errors import ForbiddenError

_COOKIE = "myopolar_session"


def token_of(request: Request) -> str:
    """Empty if the browser has none."""
    return request.cookies.get(_COOKIE, "")


def give_token(request: Request, response: Response, token: str) -> Response:
    """It goes only to the pages, no script can read it, and it ends with the browser."""
    secure = request.url.scheme == "https"
    path = request.scope["root_path"]
    response.set_cookie(_COOKIE, token, path=path, secure=secure, httponly=True, samesite="lax")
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
