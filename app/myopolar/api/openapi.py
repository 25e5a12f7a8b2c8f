"""The OpenAPI document: FastAPI's own, completed so that a client can be generated from it."""

from functools import cache
from typing import Any, get_args

from fastapi import FastAPI, Response
from pydantic.json_schema import models_json_schema

from myopolar.api import problems
from myopolar.api.events import EventType
from myopolar.domain import acquisition, anatomy, mde, outcome, patient, read, report, submission
from myopolar.domain.findings import FindingCode
from myopolar.intake.request import StudyRequest
from myopolar.store.deliveries import DeliveryStatus

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_BYTES = {"schema": {"type": "string", "format": "binary"}}
# FastAPI spells these out at each use, and a generator would make a type of each use.
_WORDS = {
    "Call": read.Call,
    "DeliveryStatus": DeliveryStatus,
    "EventType": EventType,
    "Evidence": report.Evidence,
    "Kind": submission.Kind,
    "MdePattern": mde.MdePattern,
    "Modality": acquisition.Modality,
    "Origin": patient.Origin,
    "Pattern": report.Pattern,
    "Phase": acquisition.Phase,
    "Position": acquisition.Position,
    "Severity": report.Severity,
    "Sex": patient.Sex,
    "Status": outcome.Status,
    "Undecided": read.Undecided,
    "Verdict": report.Verdict,
    "Vessel": anatomy.Vessel,
}
_NAME_OF = {get_args(words): name for name, words in _WORDS.items()}
_HEADERS = {
    "Content-Disposition": "`attachment`, with a file name.",
    "Location": "The study's path.",
    "Retry-After": "Seconds to wait before trying again.",
    "WWW-Authenticate": "`Bearer`.",
    "X-Request-Id": "The logs repeat it.",
}


def describe(api: FastAPI) -> None:
    """Have the application serve the completed document."""
    generate = api.openapi
    api.openapi = cache(lambda: _completed(generate()))  # type: ignore[method-assign]


def headers(*names: str) -> Json:
    """For the `headers` of a route's response."""
    return {name: {"$ref": f"#/components/headers/{name}"} for name in names}


def download(media_type: str) -> Json:
    """The arguments of a route that answers with a file."""
    answer: Json = {"description": f"The file, as `{media_type}`."}
    if media_type.endswith("+json"):
        answer["content"] = {media_type: {"schema": {"type": "object"}}}
    else:  # generators know no binary type but the second
        answer["content"] = {media_type: _BYTES, "application/octet-stream": _BYTES}
        answer["headers"] = headers("Content-Disposition")
    return {"response_class": Response, "responses": {200: answer}}


def _completed(document: Json) -> Json:
    # `POST /classify` stores its body as sent, so FastAPI never meets the model that it follows.
    _, unmet = models_json_schema(
        [(StudyRequest, "validation"), (problems.Problem, "serialization")],
        ref_template=_SCHEMAS + "{model}",
    )
    components = document["components"]
    components["schemas"] = unmet["$defs"] | components["schemas"]
    # FastAPI adds its own kind of 422 to a webhook, whose receiver need not answer with that.
    for webhook in document["webhooks"].values():
        del webhook["post"]["responses"]["422"]
    del components["schemas"]["HTTPValidationError"], components["schemas"]["ValidationError"]
    doubting = ", ".join(f"`{code}`" for code in FindingCode if code.doubts_normal)
    components["schemas"]["FindingCode"]["description"] = (
        "The kind of a finding. None is ever removed or respelt, and later releases add more. "
        f"These keep a study from `normal`: {doubting}."
    )
    components["headers"] = {
        name: {"description": text, "schema": {"type": "string"}} for name, text in _HEADERS.items()
    }
    for methods in document["paths"].values():
        for operation in methods.values():
            for status, answer in operation["responses"].items():
                of_error = problems.HEADERS.get(int(status), ()) if status.isdigit() else ()
                answer["headers"] = answer.get("headers", {}) | headers("X-Request-Id", *of_error)
    named: Json = _with_named_words(document)
    named["components"]["schemas"] |= {
        name: {"title": name, "type": "string", "enum": [*words]}
        for words, name in _NAME_OF.items()
    }
    return named


def _with_named_words(part: Any) -> Any:
    if isinstance(part, list):
        return [_with_named_words(item) for item in part]
    if not isinstance(part, dict):
        return part
    if name := _NAME_OF.get(tuple(part.get("enum", ()))):
        kept = {key: part[key] for key in ("description", "default") if key in part}
        return {"$ref": _SCHEMAS + name} | kept
    return {key: _with_named_words(value) for key, value in part.items()}
