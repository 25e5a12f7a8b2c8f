"""Typst templates as PDF or pixels. Data goes in as JSON, so it is never read as markup."""

import json
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import numpy as np
import typst
from numpy.typing import NDArray
from PIL import Image

_TEMPLATES = Path(__file__).parent / "templates"
_FONT_PACKAGES = ("manimgx_fonts", "manimgx_fonts_cjk")


def typeset_pdf(template: str, content: Mapping[str, object], made: datetime) -> bytes:
    """PDF/A, which refuses a character that no font has rather than print an empty box."""
    text = json.dumps(content, ensure_ascii=False)
    try:
        return _pdf(template, text, made, with_system_fonts=False)
    except typst.TypstError:
        rare = (letter for letter in set(text) if not letter.isascii())
        spelled = {ord(c): f"[U+{ord(c):04X}]" for c in rare if not _printable(c, made)}
        return _pdf(template, text.translate(spelled), made, with_system_fonts=True)


def typeset_pixels(template: str, content: Mapping[str, object]) -> NDArray[np.uint8]:
    """(rows, columns, 3), at two pixels a point."""
    png = typst.compile(
        _TEMPLATES / f"{template}.typ",
        font_paths=_fonts(with_system_fonts=False),
        sys_inputs={"content": json.dumps(content)},
        format="png",
        ppi=144,
    )
    assert isinstance(png, bytes)
    return np.asarray(Image.open(BytesIO(png)).convert("RGB"))


def _pdf(template: str, text: str, made: datetime, with_system_fonts: bool) -> bytes:
    pdf = typst.compile(
        _TEMPLATES / f"{template}.typ",
        font_paths=_fonts(with_system_fonts),
        sys_inputs={"content": text},
        pdf_standards="a-2b",
        timestamp=int(made.timestamp()),
    )
    assert isinstance(pdf, bytes)
    return pdf


def _printable(letter: str, made: datetime) -> bool:
    try:
        _pdf("letter", letter, made, with_system_fonts=True)
    except typst.TypstError:
        return False
    return True


@cache
def _fonts(with_system_fonts: bool) -> typst.Fonts:
    return typst.Fonts(with_system_fonts, False, [str(files(name)) for name in _FONT_PACKAGES])
