"""Sending results over HTTP, to the operator's addresses and to no other."""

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
from urllib.parse import quote, unquote, urlsplit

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
    """Raises `UndeliveredError` unless it answers 2xx, whatever it says with that."""
    fetch(destination, destination.url.get_secret_value(), headers, timeout_s, body, most_bytes=0)


def fetch(
    destination: Destination,
    url: str,
    headers: Mapping[str, str],
    timeout_s: float,
    body: bytes | None = None,
    most_bytes: int = 2**24,
) -> bytes:
    """The 2xx answer to a GET, or to a POST of `body`. Proxy variables and .netrc are ignored."""
    sent = {"user-agent": "myopolar", "accept-encoding": "identity", **headers}
    if destination.authorization:
        sent["authorization"] = destination.authorization.get_secret_value()
    try:
        return asyncio.run(_fetch(destination, url, sent, timeout_s, body, most_bytes))
    except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, TimeoutError) as error:
        raise UndeliveredError(
            f"No answer ({type(error).__name__}). Check that it is up, the url and its certificate."
        ) from None


async def _fetch(
    destination: Destination,
    url: str,
    headers: Mapping[str, str],
    timeout_s: float,
    body: bytes | None,
    most_bytes: int,
) -> bytes:
    """httpx times each read by itself, so only asyncio can end an answer that comes in drips."""
    trusted, read = trust(destination.ca_file, destination.cert_file), bytearray()
    async with httpx.AsyncClient(verify=trusted, trust_env=False, timeout=timeout_s) as client:
        request = client.build_request(
            "POST" if body else "GET", url, content=body, headers=headers
        )
        sending = client.send(request, stream=True, follow_redirects=False)
        async with aclosing(await asyncio.wait_for(sending, 2 * timeout_s)) as answer:
            if answer.is_success:
                await _read(answer, read, most_bytes, timeout_s)
                return bytes(read)
            # The body could be endless, slow or broken off, and the status stands in each case.
            with suppress(httpx.HTTPError, TimeoutError):
                await _read(answer, read, _READ_BYTES, timeout_s / 3)
    credential = request.headers.get("authorization", "").rpartition(" ")[2]
    said = excerpt(read[:_READ_BYTES].decode(errors="replace"), destination, credential)
    raise refusal(answer.status_code, said, answer.headers.get("retry-after", ""))


async def _read(answer: httpx.Response, into: bytearray, most_bytes: int, timeout_s: float) -> None:
    chunks = answer.aiter_raw()  # not inflated, since that has no bound
    async with asyncio.timeout(timeout_s):
        while len(into) < most_bytes and (chunk := await anext(chunks, b"")):
            into += chunk


def refusal(status: int, said: str | None, retry_after: str = "") -> UndeliveredError:
    """What a status other than 2xx means for the delivery."""
    message, final = f"It answered {status}.", False
    if httpx.codes.is_redirect(status):
        return UndeliveredError(f"{message} Redirects are not followed; correct the url.")
    if status in _CREDENTIAL_REFUSED:
        message += " Check the destination's authorization or secret."
    elif final := httpx.codes.is_client_error(status) and status not in _BUSY:
        message += " The same request would be refused again: mend the cause, then retry it."
    wait_s = float(retry_after) if retry_after.isdecimal() else 0
    return UndeliveredError(message, said, final, wait_s)


def excerpt(words: str, destination: Destination, credential: str = "") -> str | None:
    """The start of what a destination said, on one line and with our secrets starred out."""
    words = _without_secrets(words[:_READ_BYTES], destination, credential)
    printable = "".join(c if c.isprintable() else " " for c in words[:_LONGEST_ANSWER])
    return " ".join(printable.split()) or None


def _without_secrets(words: str, destination: Destination, credential: str) -> str:
    """Each secret whole, and its long runs of letters and digits, which no escaping alters."""
    keys = destination.secret, destination.client_secret
    secrets: set[str | None] = {credential, *(key.get_secret_value() for key in keys if key)}
    if destination.authorization:
        secrets.add(destination.authorization.get_secret_value().rpartition(" ")[2])
    for url in filter(None, (destination.url, destination.token_url)):
        address = urlsplit(url.get_secret_value())
        secrets |= {address.netloc, address.hostname, address.path, address.password}
        secrets |= {pair.split("=", 1)[-1] for pair in address.query.split("&")}
    wholes = {
        form for s in secrets if s and len(s) > 2 for form in (s, unquote(s), quote(s, safe=""))
    }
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
def trust(ca_file: Path | None, cert_file: Path | None) -> ssl.SSLContext:
    """The system's authorities, or this file's alone, and our certificate for those that ask."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise UndeliveredError("The destination's ca_file cannot be read as PEM.") from None
    try:
        if cert_file:
            context.load_cert_chain(cert_file, password="")  # or OpenSSL would ask the terminal
    except OSError:
        raise UndeliveredError(
            "The destination's cert_file must hold a certificate and its unencrypted key, as PEM."
        ) from None
    return context
