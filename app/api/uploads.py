"""A request's body as a `Submission`."""

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from app.domain.acquisition import Phase
from app.domain.errors import RefusedError
from app.domain.submission import Kind, Submission, Upload
from app.intake import limits

_JSON_MB = limits.MAP_BYTES.most // limits.MB
_PHASES: dict[str, Phase | None] = {"files": None, "stress": "stress", "rest": "rest"}


async def read_submission(
    request: Request, max_upload_mb: int, kind: Kind = "perfusion"
) -> Submission:
    """Read a JSON or multipart body. Call it only once the caller has been admitted."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        request.state.body_limit_mb = min(_JSON_MB, max_upload_mb)
        return Submission(await request.body(), kind=kind)
    request.state.body_limit_mb = max_upload_mb
    try:
        form = await request.form(max_files=limits.FILES.most, max_part_size=limits.MAP_BYTES.most)
    except HTTPException as error:
        if error.status_code == 400:
            raise RefusedError(f"The multipart body cannot be read: {error.detail}") from None
        raise
    try:
        parts = [(name, part) for name, part in form.multi_items() if part != ""]
        metadata = [await _bytes(part) for name, part in parts if name == "metadata"]
        uploads = [await _upload(name, part) for name, part in parts if name != "metadata"]
    finally:
        await form.close()
    if len(metadata) > 1:
        raise RefusedError("There are several `metadata` parts. Send one.")
    return Submission(metadata[0] if metadata else b"{}", tuple(uploads), kind)


async def _bytes(part: UploadFile | str) -> bytes:
    return part.encode() if isinstance(part, str) else await part.read()


async def _upload(field: str, part: UploadFile | str) -> Upload:
    if field not in _PHASES:
        raise RefusedError(
            f"The part {field[:40]!r} is unknown. Send files as `files`, `stress` or `rest`, "
            "and all else as JSON in `metadata`."
        )
    if isinstance(part, str):
        raise RefusedError(f"The part `{field}` is text, not a file. With curl: -F {field}=@FILE.")
    name = "".join(filter(str.isprintable, part.filename or ""))[-255:]
    return Upload(name or field, await part.read(), _PHASES[field])
