"""Sending results over HTTP, to the operator's address and to no other."""

import asyncio
import base64
import hmac
import re
import ssl
import time
from collections.abc import Mapping
from contextlib import aclosing, suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import httpx

from myopolar.domain.errors import UndeliveredError
from myopolar.settings import Destination

_LONGEST_ANSWER = 2000
_READ_BYTES = 16_384  # well past what is kept, so that no secret is cut before it is found
_CREDENTIAL_REFUSED = {401, 403, 407}  # the operator can mend it, and the backlog then goes
_BUSY = {408, 423, 425, 429}


def post(
    destination: Destination, body: bytes, headers: Mapping[str, str], timeout_s: float
) -> None:
    """Raises `UndeliveredError` unless it answers 2xx. Proxy variables and .netrc are ignored."""
    try:
        asyncio.run(_post(destination, body, headers, timeout_s))
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise UndeliveredError(
            f"No answer ({type(error).__name__}). Check that it is up, the url and its certificate."
        ) from None


async def _post(
    destination: Destination, body: bytes, headers: Mapping[str, str], timeout_s: float
) -> None:
    """httpx times each read by itself, so only asyncio can end an answer that comes in drips."""
    sent = {"user-agent": "myopolar", "accept-encoding": "identity", **headers}
    if destination.authorization:
        sent["authorization"] = destination.authorization.get_secret_value()
    url, trusted = destination.url.get_secret_value(), trust(destination.ca_file)
    async with httpx.AsyncClient(verify=trusted, trust_env=False, timeout=timeout_s) as client:
        request = client.build_request("POST", url, content=body, headers=sent)
        sending = client.send(request, stream=True, follow_redirects=False)
        async with aclosing(await asyncio.wait_for(sending, 2 * timeout_s)) as answer:
            if not answer.is_success:
                raise _refusal(destination, answer, await _start_of(answer, timeout_s / 3))


def _refusal(destination: Destination, answer: httpx.Response, said: str) -> UndeliveredError:
    status, final = answer.status_code, False
    message = f"It answered {status}."
    if answer.is_redirect:
        return UndeliveredError(f"{message} Redirects are not followed; correct the url.")
    if status in _CREDENTIAL_REFUSED:
        message += " Check the destination's authorization or secret."
    elif final := answer.is_client_error and status not in _BUSY:
        message += " The same request would be refused again: mend the cause, then retry it."
    words = _without_secrets(said, destination, answer.request)
    printable = "".join(c if c.isprintable() else " " for c in words[:_LONGEST_ANSWER])
    wait = answer.headers.get("retry-after", "")
    wait_s = float(wait) if wait.isdecimal() else 0
    return UndeliveredError(message, " ".join(printable.split()) or None, final, wait_s)


async def _start_of(answer: httpx.Response, timeout_s: float) -> str:
    """The body could be endless, slow or broken off, and the status stands in each case."""
    body = b""
    with suppress(httpx.HTTPError, TimeoutError):
        async with asyncio.timeout(timeout_s):
            async for chunk in answer.aiter_raw():  # not inflated, since that has no bound
                body += chunk
                if len(body) >= _READ_BYTES:
                    break
    return body[:_READ_BYTES].decode(errors="replace")


def _without_secrets(words: str, destination: Destination, request: httpx.Request) -> str:
    """Each secret whole, and its long runs of letters and digits, which no escaping alters."""
    address = destination.address
    secrets = {
        *(address.netloc, address.hostname, address.path, address.password),
        *(pair.split("=", 1)[-1] for pair in address.query.split("&")),
        request.headers.get("authorization", "").rpartition(" ")[2],
        destination.secret and destination.secret.get_secret_value(),
    }
    wholes = {form for s in secrets if s and len(s) > 2 for form in (s, unquote(s))}
    runs = {run for whole in wholes for run in re.findall(r"[A-Za-z0-9]{8,}", whole)}
    for secret in sorted(wholes | runs, key=len, reverse=True):
        words = words.replace(secret, "*" * len(secret))
    return words


def signature_headers(key: bytes, message_id: str, body: bytes) -> dict[str, str]:
    """As in Standard Webhooks 1.0. The id stays the same on every attempt."""
    timestamp = str(int(time.time()))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


@cache
def trust(ca_file: Path | None) -> ssl.SSLContext:
    """The system's authorities, or this file's alone."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise UndeliveredError("The destination's ca_file cannot be read as PEM.") from None
