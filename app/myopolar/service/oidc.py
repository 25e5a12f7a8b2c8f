"""The client of an OpenID Connect provider: the code flow, with PKCE, state and nonce.

Nothing is kept between calls, so any replica can finish a sign-in, and new keys work at once.
Messages here are logged, so they quote no token and none of the provider's own sentences.
"""

import asyncio
import hmac
import re
import ssl
import time
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Final
from urllib.parse import quote_plus

import httpx
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import ClaimError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from pydantic import BaseModel, ValidationError

from myopolar.domain.errors import ForbiddenError, UnavailableError, UndeliveredError
from myopolar.domain.fields import explain
from myopolar.jobs.delivery.http_sender import trust
from myopolar.settings import Provider, ProviderUrl

Claims = dict[str, Any]

TIMEOUT_S = 10
FRESH_S: Final = 300  # how long ago a person may have proved who they are
_CLOCK_SKEW_S = 120
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_CLOCKS = "Check the clocks of both machines."
_CURES = {
    **dict.fromkeys(("exp", "iat", "nbf"), _CLOCKS),
    "auth_time": "Have the provider ask again and send this claim, or set REUSE_SESSION.",
}


@dataclass(frozen=True, slots=True)
class Attempt:
    """One sign-in. Its secret stays in the browser that began it, and the rest follows from it."""

    secret: str = field(repr=False)
    return_url: str

    def derived(self, purpose: str) -> str:
        return hmac.new(self.secret.encode(), purpose.encode(), "sha256").hexdigest()


class _Endpoints(BaseModel):
    issuer: str
    authorization_endpoint: ProviderUrl
    token_endpoint: ProviderUrl
    jwks_uri: ProviderUrl
    userinfo_endpoint: ProviderUrl | None = None


async def authorization_url(provider: Provider, attempt: Attempt) -> str:
    """Where the browser goes to sign in."""
    # Else, at a shared workstation, one click would sign in as whoever last signed out.
    again: Claims = {} if provider.reuse_session else {"prompt": "login", "max_age": str(FRESH_S)}
    async with _connected(provider) as (_, endpoints):
        return prepare_grant_uri(
            endpoints.authorization_endpoint,
            provider.client_id,
            "code",
            attempt.return_url,
            " ".join(dict.fromkeys(("openid", *provider.scopes.replace(",", " ").split()))),
            attempt.derived("state"),
            nonce=attempt.derived("nonce"),
            code_challenge=create_s256_code_challenge(attempt.derived("verifier")),
            code_challenge_method="S256",
            **again,
        )


async def redeem(
    provider: Provider, attempt: Attempt, code: str, wanted: Collection[str]
) -> Claims:
    """The checked claims of the ID token. UserInfo is asked only if it lacks one of `wanted`."""
    async with _connected(provider) as (client, endpoints):
        answer = await _ask_for_tokens(client, provider, endpoints, attempt, code)
        if answer.is_client_error:
            raise ForbiddenError(f"The provider refused the code ({_error_in(answer)}). Try again.")
        tokens = _document(answer, "token endpoint")
        claims = checked_claims(provider, attempt, tokens, await _keys(client, endpoints))
        if not endpoints.userinfo_endpoint or all(claim(claims, w) is not None for w in wanted):
            return claims
        bearer = {"authorization": f"Bearer {tokens.get('access_token')}"}
        more = _document(await client.get(endpoints.userinfo_endpoint, headers=bearer), "UserInfo")
        if more.get("sub") != claims["sub"]:
            raise ForbiddenError("The provider's UserInfo is of another person than its ID token.")
        return more | claims


async def probe(provider: Provider) -> str:
    """What was shown to work. A provider checks the client before the code, which is made up."""
    async with _connected(provider) as (client, endpoints):
        await _keys(client, endpoints)
        attempt = Attempt("doctor", "https://doctor.invalid/")
        answer = await _ask_for_tokens(client, provider, endpoints, attempt, "doctor")
        if answer.status_code != 400:
            raise UnavailableError(f"The provider's token endpoint answers {answer.status_code}.")
    return (
        "It answers with its keys, and does not refuse the client's secret. "
        "Only a sign-in tests the redirect URI and the groups."
    )


def checked_claims(provider: Provider, attempt: Attempt, tokens: Claims, keys: KeySet) -> Claims:
    """The ID token's claims, if it passes the checks of OpenID Connect Core 3.1.3.7."""
    registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
    expected = {
        "client_id": provider.client_id,
        "nonce": attempt.derived("nonce"),
        "access_token": tokens.get("access_token"),
    }
    try:
        token = jwt.decode(str(tokens.get("id_token")), keys, registry=registry)
        CodeIDToken(
            token.claims, token.header, {"iss": {"values": [provider.issuer]}}, expected
        ).validate(leeway=_CLOCK_SKEW_S)
    except ClaimError as error:
        raise _wrong(error.claim) from None
    except (JoseError, ValueError):
        raise ForbiddenError(
            "The provider sent no ID token that is signed by one of its published RSA or EC keys."
        ) from None
    subject = token.claims["sub"]
    if not (isinstance(subject, str) and subject.isprintable() and 0 < len(subject) <= 255):
        raise _wrong("sub")
    oldest = time.time() - FRESH_S - _CLOCK_SKEW_S
    if not provider.reuse_session and (token.claims.get("auth_time") or 0) < oldest:
        raise _wrong("auth_time")
    return token.claims


def claim(claims: Claims, name: str) -> Any:
    """A claim by its own name, or else by a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    first, _, rest = name.partition(".")
    return claim(claims[first], rest) if isinstance(claims.get(first), dict) else None


def error_code(said: object) -> str:
    """An OAuth error code, such as `access_denied`. Anything else could be anyone's words."""
    return said if isinstance(said, str) and re.fullmatch(r"[a-z_]{1,40}", said) else "no reason"


def _wrong(name: str) -> ForbiddenError:
    cure = _CURES.get(name, "Try again.")
    return ForbiddenError(f"The provider's ID token has a wrong or missing `{name}`. {cure}")


@asynccontextmanager
async def _connected(provider: Provider) -> AsyncIterator[tuple[httpx.AsyncClient, _Endpoints]]:
    """Waits without a thread, so that a provider that hangs cannot hold up local accounts."""
    proxy = provider.proxy.get_secret_value() if provider.proxy else None
    try:
        client = httpx.AsyncClient(
            verify=trust(provider.ca_file, None), proxy=proxy, trust_env=False, timeout=None
        )
        async with asyncio.timeout(TIMEOUT_S), client:
            yield client, await _discover(client, provider.issuer)
    except UndeliveredError:
        raise UnavailableError("The provider's CA_FILE cannot be read as PEM.") from None
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in _causes(error)):
            raise UnavailableError(
                "The provider's certificate is not trusted, or is for another host. "
                "Check ISSUER, and set CA_FILE to its authority."
            ) from None
        raise UnavailableError(
            f"The provider does not answer ({type(error).__name__}). "
            "Check that it is up, ISSUER and any firewall or PROXY."
        ) from None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


async def _discover(client: httpx.AsyncClient, issuer: str) -> _Endpoints:
    answer = await client.get(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
    try:
        endpoints = _Endpoints.model_validate(_document(answer, "discovery page under ISSUER"))
    except ValidationError as error:
        raise UnavailableError(
            f"The provider's discovery page is wrong. {explain(error)}"
        ) from None
    if endpoints.issuer != issuer:
        raise UnavailableError(
            f"The provider calls itself {endpoints.issuer[:200]!r}. ISSUER must match exactly."
        )
    return endpoints


async def _keys(client: httpx.AsyncClient, endpoints: _Endpoints) -> KeySet:
    published: Any = _document(await client.get(endpoints.jwks_uri), "list of keys")
    try:
        return KeySet.import_key_set(published)
    except (JoseError, KeyError, TypeError, ValueError):
        raise UnavailableError("The provider's list of keys cannot be read.") from None


async def _ask_for_tokens(
    client: httpx.AsyncClient,
    provider: Provider,
    endpoints: _Endpoints,
    attempt: Attempt,
    code: str,
) -> httpx.Response:
    form = {
        "grant_type": "authorization_code",
        "code": code,
        "redirect_uri": attempt.return_url,
        "code_verifier": attempt.derived("verifier"),
    }
    secret = provider.client_secret.get_secret_value()
    basic = quote_plus(provider.client_id), quote_plus(secret)  # RFC 6749 2.3.1
    answer = await client.post(endpoints.token_endpoint, data=form, auth=basic)
    if answer.status_code == 401 or _error_in(answer) in ("invalid_client", "unauthorized_client"):
        raise UnavailableError(
            "The provider refuses this service. Check CLIENT_ID and CLIENT_SECRET, and that the "
            "client may use the code flow with client_secret_basic."
        )
    return answer


def _document(answer: httpx.Response, what: str) -> Claims:
    if not answer.is_success:
        raise UnavailableError(f"The provider's {what} answers {answer.status_code}.")
    if not (document := _json(answer)):
        raise UnavailableError(f"The provider's {what} is not a JSON object.")
    return document


def _error_in(answer: httpx.Response) -> str:
    return error_code(_json(answer).get("error"))


def _json(answer: httpx.Response) -> Claims:
    try:
        document = answer.json()
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}
