"""Schemathesis cannot make a STOW-RS body by itself."""

import schemathesis
from hypothesis import strategies as st

_PART = b"--B\r\nContent-Type: application/dicom\r\n\r\n" + bytes(128) + b"DICM%b\r\n--B--\r\n"

schemathesis.openapi.media_type(
    "multipart/related", st.binary() | st.binary().map(lambda data: _PART % data)
)


@schemathesis.hook
def before_call(_context, case, _options):
    if (case.media_type or "").startswith("multipart/related"):
        case.headers["Content-Type"] = 'multipart/related; type="application/dicom"; boundary=B'
