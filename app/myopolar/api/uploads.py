"""A request's body as a `Submission`."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from mmap import ACCESS_READ, mmap

from fastapi import Request
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException

from myopolar.api.dependencies import service_of
from myopolar.domain.acquisition import Phase
from myopolar.domain.caller import Caller
from myopolar.domain.errors import RefusedError, UnavailableError
from myopolar.domain.stored import StoredStudy
from myopolar.domain.submission import Kind, Submission, Upload
from myopolar.intake import limits
from myopolar.intake.archives import ZIP_MAGIC
from myopolar.service.access import authorize

_JSON_MB = limits.MAP_BYTES.most // limits.MB
_TEXT_PARTS = 8  # each stays in memory; a form has one for `metadata` and for each empty field
_PHASES: dict[str, Phase | None] = {"files": None, "stress": "stress", "rest": "rest"}


async def submit_body(
    request: Request,
    caller: Caller,
    kind: Kind = "perfusion",
    idempotency_key: str | None = None,
    wait_s: float = 0,
) -> StoredStudy:
    """Submit a JSON or multipart body."""
    authorize(caller, "submit")
    service = service_of(request)
    submit = partial(service.submissions.submit, caller, idempotency_key=idempotency_key)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        request.state.body_limit_mb = min(_JSON_MB, service.settings.max_upload_mb)
        return await submit(Submission(await request.body(), kind=kind), wait_s=wait_s)
    async with _read_form(request) as form:
        sizes = (part.size or 0 for _, part in form.multi_items() if isinstance(part, UploadFile))
        if sum(sizes) <= limits.MAP_BYTES.most:
            return await submit(await _as_submission(form, kind), wait_s=wait_s)
        # Large exports wait on disk for their turn in memory, and leave it before any wait.
        async with service.submissions.large_uploads:
            study = await submit(await _as_submission(form, kind))
    if not wait_s:
        return study
    return await service.studies.fetch_when_ended(caller, study.id, None, wait_s)


@contextmanager
def spooling() -> Iterator[None]:
    """Names the cause when a body does not fit in the temporary folder."""
    try:
        yield
    except OSError as error:
        raise UnavailableError(
            "The server's temporary folder is full or cannot be written. Try again shortly; "
            "if this lasts, tell the operator."
        ) from error


@asynccontextmanager
async def _read_form(request: Request) -> AsyncIterator[FormData]:
    """A multipart body, spooled to disk. Call it only once the caller has been admitted."""
    request.state.body_limit_mb = service_of(request).settings.max_upload_mb
    try:
        with spooling():
            form = await request.form(
                max_files=limits.FILES.most,
                max_fields=_TEXT_PARTS,
                max_part_size=limits.MAP_BYTES.most,
            )
    except HTTPException as error:
        if error.status_code == 400:
            raise RefusedError(f"The multipart body cannot be read: {error.detail}") from None
        raise
    try:
        yield form
    finally:
        await form.close()


async def _as_submission(form: FormData, kind: Kind) -> Submission:
    """The parts `metadata`, `files`, `stress` and `rest`."""
    parts = [(name, part) for name, part in form.multi_items() if part != ""]
    metadata = [await _bytes(part) for name, part in parts if name == "metadata"]
    uploads = [await _upload(name, part) for name, part in parts if name != "metadata"]
    if len(metadata) > 1:
        raise RefusedError("There are several `metadata` parts. Send one.")
    return Submission(metadata[0] if metadata else b"{}", tuple(uploads), kind)


async def _bytes(part: UploadFile | str) -> bytes:
    return part.encode(errors="surrogatepass") if isinstance(part, str) else await part.read()


async def _upload(field: str, part: UploadFile | str) -> Upload:
    if field not in _PHASES:
        raise RefusedError(
            f"The part {field[:40]!r} is unknown. Send files as `files`, `stress` or `rest`, "
            "and all else as JSON in `metadata`."
        )
    if isinstance(part, str):
        raise RefusedError(f"The part `{field}` is text, not a file. With curl: -F {field}=@FILE.")
    name = "".join(filter(str.isprintable, part.filename or ""))[-255:]
    return Upload(name or field, await _contents(part), _PHASES[field])


async def _contents(part: UploadFile) -> bytes | mmap:
    """Most of a large export is never looked at, so its zip is not read into memory."""
    if (part.size or 0) > limits.MAP_BYTES.most:
        part.file.flush()
        mapped = mmap(part.file.fileno(), 0, access=ACCESS_READ)
        if mapped[: len(ZIP_MAGIC)] == ZIP_MAGIC:
            return mapped
    return await part.read()
