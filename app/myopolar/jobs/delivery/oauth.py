"""Access tokens by OAuth 2.0 client credentials (RFC 6749 4.4), kept in memory until they end."""

import time
from base64 import b64encode
from urllib.parse import quote, urlencode

from pydantic import BaseModel, Field, ValidationError

from myopolar.domain.errors import UndeliveredError
from myopolar.jobs.delivery.http_sender import fetch
from myopolar.settings import Destination

_MARGIN_S = 60  # so that none ends during a delivery

_tokens: dict[tuple[object, ...], tuple[str, float]] = {}


class _Grant(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: float | None = None


def bearer(destination: Destination, timeout_s: float) -> dict[str, str]:
    """The header for the next request. There is none if the destination has no token_url."""
    if not destination.token_url:
        return {}
    token, ends = _tokens.get(_client(destination), ("", 0))
    if not token or time.monotonic() >= ends:
        grant = _ask(destination, destination.token_url.get_secret_value(), timeout_s)
        token, lasts_s = grant.access_token, (grant.expires_in or 0) - _MARGIN_S
        _tokens[_client(destination)] = token, time.monotonic() + lasts_s
    return {"authorization": f"Bearer {token}"}


def last_token(destination: Destination) -> str:
    """To star it out of an answer."""
    return _tokens.get(_client(destination), ("", 0))[0]


def forget(destination: Destination) -> None:
    """After a refusal, since a token can be revoked before it ends."""
    _tokens.pop(_client(destination), None)


def _client(one: Destination) -> tuple[object, ...]:
    return one.url, one.token_url, one.client_id, one.client_secret, one.scope


def _ask(destination: Destination, url: str, timeout_s: float) -> _Grant:
    assert destination.client_id
    assert destination.client_secret
    parts = destination.client_id, destination.client_secret.get_secret_value()
    basic = b64encode(":".join(quote(part, safe="") for part in parts).encode()).decode()
    headers = {"authorization": f"Basic {basic}", "accept": "application/json"}
    headers["content-type"] = "application/x-www-form-urlencoded"
    form = {"grant_type": "client_credentials"}
    form |= {"scope": destination.scope} if destination.scope else {}
    try:
        answer = fetch(destination, url, headers, timeout_s, urlencode(form).encode())
        return _Grant.model_validate_json(answer)
    except UndeliveredError as error:  # never final: the backlog goes once the settings are mended
        why, said, wait_s = str(error).partition(". ")[0].rstrip("."), error.answer, error.wait_s
    except ValidationError:  # its words are not kept, as they could hold a token
        why, said, wait_s = "Its answer holds none", None, 0
    cure = "Check the token_url, client_id, client_secret and scope."
    raise UndeliveredError(f"The token server gave no token. {why}. {cure}", said, False, wait_s)
