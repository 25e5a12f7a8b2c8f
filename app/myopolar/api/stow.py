"""STOW-RS (DICOM PS3.18 10.5)."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from email.message import Message
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import orjson
from fastapi import APIRouter, Request, Response
from pydicom.datadict import dictionary_VR, keyword_dict
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from starlette.exceptions import HTTPException

from myopolar.api.dependencies import Submitter, TheService
from myopolar.api.uploads import spooling
from myopolar.domain.caller import Caller
from myopolar.domain.errors import BusyError, MyopolarError, RefusedError, UnavailableError
from myopolar.exchange.dicom_status import comment_on, status_of
from myopolar.intake import limits
from myopolar.service.core import Service
from myopolar.service.receiving import check_instance, receive

Json = dict[str, Any]

router = APIRouter(prefix="/dicomweb/studies", tags=["exchange"])

_DICOM, _ANSWER = "application/dicom", "application/dicom+json"
_AT_A_TIME = 32  # a hop to a thread costs more than refusing a part does
_ONE_FILE = "application/octet-stream"
_BODY = {
    "required": True,
    "description": 'As in DICOM PS3.18, send `multipart/related; type="application/dicom"` with a '
    "part for each file. A generated client cannot write that, so one file may also come alone.",
    "content": {_ONE_FILE: {"schema": {"type": "string", "format": "binary"}}},
}
_DESCRIBED: dict[str, Any] = {
    "response_class": Response,
    "openapi_extra": {"requestBody": _BODY},
    "responses": {
        status: {"description": text, "content": {_ANSWER: {"schema": {"type": "object"}}}}
        for status, text in ((200, "All stored"), (202, "Some stored"), (409, "None stored"))
    },
}


@router.post("", **_DESCRIBED)
async def store_instances(request: Request, service: TheService, caller: Submitter) -> Response:
    """Store DICOM instances. Each study is analysed once it has gone quiet."""
    return await _stow(request, service, caller, None)


@router.post("/{study_uid}", **_DESCRIBED)
async def store_in_study(
    request: Request, service: TheService, caller: Submitter, study_uid: str
) -> Response:
    """The same, refusing instances of any other study."""
    return await _stow(request, service, caller, study_uid)


async def _stow(
    request: Request, service: Service, caller: Caller, study_uid: str | None
) -> Response:
    request.state.body_limit_mb = service.settings.max_upload_mb
    stored: list[Json] = []
    failed: list[Json] = []

    def store(part: IO[bytes]) -> None:
        data, item = part.read(), _json(ReferencedSOPClassUID=None, ReferencedSOPInstanceUID=None)
        try:
            instance = (arrival := check_instance(data)).instance
            item = _json(
                ReferencedSOPClassUID=instance.sop_class_uid,
                ReferencedSOPInstanceUID=instance.sop_instance_uid,
            )
            if study_uid not in (None, instance.study_uid):
                raise RefusedError("The instance belongs to another study than the URL's.")
            receive(service, caller, arrival)
        except MyopolarError as error:
            if isinstance(error, BusyError | UnavailableError) and not stored:
                raise  # as 429 or 503, which tell a client to try again
            failed.append(
                item | _json(FailureReason=status_of(error), ErrorComment=comment_on(error))
            )
        else:
            stored.append(item | _json(RetrieveURL=None))  # images are not served back

    def store_each(parts: list[IO[bytes]]) -> None:
        for part in parts:
            limits.FILES.check(len(stored) + len(failed) + 1, "The request")
            store(part)

    alone = request.headers.get("content-type", "").lower() == _ONE_FILE
    async with aclosing(_whole(request) if alone else _parts(request)) as arrivals:
        async for parts in arrivals:
            # Only whole parts take a turn, or two stalled senders would hold up everyone.
            async with service.submissions.large_uploads:
                await asyncio.to_thread(store_each, parts)
    if not stored and not failed:
        raise RefusedError("The body has no parts. Send each DICOM file as one.")
    lists = {"FailedSOPSequence": failed, "ReferencedSOPSequence": stored}
    answer = _json(RetrieveURL=None, **{name: items for name, items in lists.items() if items})
    status = (202 if failed else 200) if stored else 409
    return Response(orjson.dumps(answer, option=orjson.OPT_SORT_KEYS), status, media_type=_ANSWER)


def _json(**values: object) -> Json:
    """Attributes as in PS3.18 F.2. pydicom's data sets take seconds over thousands of parts."""
    found = {}
    for keyword, value in values.items():
        tag = keyword_dict[keyword]
        stated = {"Value": value if isinstance(value, list) else [value]} if value else {}
        found[f"{tag:08X}"] = {"vr": dictionary_VR(tag), **stated}
    return found


def _boundary(request: Request) -> str:
    header = Message()
    header["content-type"] = request.headers.get("content-type", "")
    # The parts' type may have parameters of its own, such as a transfer syntax.
    of_parts = str(header.get_param("type", _DICOM)).partition(";")[0].strip().lower()
    if header.get_content_type() == "multipart/related" and of_parts == _DICOM:
        return header.get_boundary("")
    raise HTTPException(415, 'Send multipart/related; type="application/dicom", with a boundary.')


def _spool() -> IO[bytes]:
    return SpooledTemporaryFile(limits.MB)


async def _whole(request: Request) -> AsyncGenerator[list[IO[bytes]], None]:
    """A body that is one file, as the only part."""
    with spooling(), _spool() as part:
        async for chunk in request.stream():
            part.write(chunk)
            limits.FILE_BYTES.check(part.tell(), "The file")
        part.seek(0)
        yield [part]


async def _parts(request: Request) -> AsyncGenerator[list[IO[bytes]], None]:
    """A few parts at a time, as soon as they are whole. Large ones wait in the temporary folder."""
    parts = [_spool()]  # the last is still arriving
    ended: list[bool] = []

    def on_part_data(data: bytes, start: int, end: int) -> None:
        parts[-1].write(data[start:end])
        limits.FILE_BYTES.check(parts[-1].tell(), "A part")

    def on_part_end() -> None:
        parts[-1].seek(0)
        parts.append(_spool())

    callbacks: Any = {"on_part_data": on_part_data, "on_part_end": on_part_end}
    try:
        parser = MultipartParser(
            _boundary(request), callbacks | {"on_end": lambda: ended.append(True)}
        )
        async for chunk in request.stream():
            with spooling():
                parser.write(chunk)
            while len(parts) > 1:
                yield (whole := parts[: min(len(parts) - 1, _AT_A_TIME)])
                for _ in whole:
                    parts.pop(0).close()
    except (FormParserError, UnicodeError):
        ended.clear()
    finally:
        for part in parts:
            with suppress(OSError):  # what did not fit on the disk
                part.close()
    if not ended:
        raise RefusedError(
            "The multipart body is cut short or does not match its boundary. Send it again: "
            "parts that were already stored make no duplicates."
        )
