"""JSON logs on standard error, with no patient details.

Exceptions and most libraries quote the values they stumble on, so of those a log keeps only the
type and the place in the code.
"""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

# FastAPI's traces and logs would carry query strings and the text of exceptions.
NO_TELEMETRY: Any = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}

_TRUSTED = ("myopolar", "uvicorn.error", "celery.", "alembic.")


class JsonFormatter(logging.Formatter):
    """One object a line. Pass `extra={"facts": {...}}` for more fields."""

    def format(self, record: logging.LogRecord) -> str:
        message = f"message withheld, from {record.module}:{record.lineno}"
        if record.name.startswith(_TRUSTED):
            # uvicorn and Celery paste tracebacks into some messages, after the first line.
            message = record.getMessage().partition("\n")[0]
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
            **getattr(record, "facts", {}),
        }
        if current := request_id.get():
            line["request_id"] = current
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = [type(cause).__name__ for cause in (error, error.__cause__) if cause]
            line["stack"] = [
                f"{frame.f_globals.get('__name__')}:{number}"
                for frame, number in traceback.walk_tb(error.__traceback__)
            ]
        return orjson.dumps(line).decode()


def configure_logs(quiet: bool = False) -> None:
    """Send every log record and warning of this process through `JsonFormatter`."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("myopolar", "myopolar_worker", "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.WARNING if quiet else logging.INFO)
