"""Sending results over HTTP, to the operator's address and to no other."""

import base64
import hmac
import ssl
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import httpx

from myopolar.domain.errors import UndeliveredError
from myopolar.settings import Destination


def post(
    destination: Destination, body: bytes, headers: Mapping[str, str], timeout_s: float
) -> None:
    """Raises `UndeliveredError` unless it answers 2xx. Proxy variables and .netrc are ignored."""
    sent = {"user-agent": "myopolar", **headers}
    if destination.authorization:
        sent["authorization"] = destination.authorization.get_secret_value()
    url, trusted = destination.url.get_secret_value(), trust(destination.ca_file)
    try:
        with (
            httpx.Client(verify=trusted, trust_env=False, timeout=timeout_s) as client,
            client.stream(
                "POST", url, content=body, headers=sent, follow_redirects=False
            ) as answer,
        ):
            status = answer.status_code  # the body is never read: it could be endless
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UndeliveredError(
            f"No answer ({type(error).__name__}). Check that it is up, the url and its certificate."
        ) from None
    if answer.is_redirect:
        raise UndeliveredError(
            f"It answered {status}. Redirects are not followed; correct the url."
        )
    if not answer.is_success:
        raise UndeliveredError(f"It answered {status}.")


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
