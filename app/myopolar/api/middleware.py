"""What surrounds every request: an id, a size limit, safe headers and one log line."""

import logging
import secrets
import time
from http import HTTPMethod

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from myopolar.api.problems import problem
from myopolar.intake.limits import MB
from myopolar.logs import request_id
from myopolar.service.metrics import Metrics

log = logging.getLogger(__name__)

_HEADERS = ((b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"same-origin"))
_DEFAULT_BODY_LIMIT_MB = 1
# FastAPI validates on the event loop, and makes an error of every value that is wrong.
_DEFAULT_BODY_VALUES = 10_000


class RequestMiddleware:
    """ASGI middleware. A route that has admitted its caller may raise `state.body_limit_mb`."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        request_id.set(identifier := secrets.token_hex(8))
        scope.setdefault("state", {})["body_limit_mb"] = None

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = [*message["headers"], *_HEADERS, (b"x-request-id", identifier.encode())]
                if all(name != b"cache-control" for name, _ in headers):
                    headers.append((b"cache-control", b"no-store"))
                message["headers"] = headers
            await send(message)

        try:
            await self._app(scope, _limited(scope, receive), stamped)
        except ClientDisconnect:
            pass
        except Exception:
            log.exception("request failed")
            if not status:
                detail = f"A fault in the service. Give the operator the request id {identifier}."
                await problem(500, detail)(scope, receive, stamped)
        # The route's pattern is logged, because a real path or query can name a patient.
        route = getattr(scope.get("route"), "path", "")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        seconds = time.perf_counter() - started
        self._metrics.answered(method, route, status, seconds)
        facts = {"method": method, "route": route, "status": status, "ms": round(1e3 * seconds, 1)}
        log.info("request", extra={"facts": facts})
        return None


def _limited(scope: Scope, receive: Receive) -> Receive:
    received = commas = 0

    def check(size: int) -> None:
        limit_mb = scope["state"]["body_limit_mb"] or _DEFAULT_BODY_LIMIT_MB
        if size > limit_mb * MB:
            raise HTTPException(413, f"The body is over this request's limit of {limit_mb} MB.")

    async def limited() -> Message:
        nonlocal received, commas
        if not received:
            check(int(Headers(scope=scope).get("content-length", 0)))
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        if not scope["state"]["body_limit_mb"]:
            commas += message.get("body", b"").count(b",")
            if commas > _DEFAULT_BODY_VALUES:
                raise HTTPException(413, f"The body has over {_DEFAULT_BODY_VALUES:,} values.")
        return message

    return limited
