"""The standard STOW-RS body, which the document gives only in words."""

import schemathesis
from hypothesis import strategies as st

_PART = b"--B\r\nContent-Type: application/dicom\r\n\r\n" + bytes(128) + b"DICM%b\r\n--B--\r\n"

schemathesis.openapi.media_type(
    "multipart/related", st.binary() | st.binary().map(lambda data: _PART % data)
)


@schemathesis.hook
def before_load_schema(_context, document):
    for path in ("/dicomweb/studies", "/dicomweb/studies/{study_uid}"):
        bodies = document["paths"][path]["post"]["requestBody"]["content"]
        bodies["multipart/related"] = bodies["application/octet-stream"]


@schemathesis.hook
def before_call(_context, case, _options):
    if (case.media_type or "").startswith("multipart/related"):
        case.headers["Content-Type"] = 'multipart/related; type="application/dicom"; boundary=B'
