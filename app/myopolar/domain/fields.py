"""Building blocks for what callers send: read tolerantly, never guessed."""

from collections.abc import Callable, Mapping
from datetime import date
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
)

Place = tuple[int | str, ...]  # the way to a field in a nested input

# Control characters are refused because PostgreSQL, DICOM and HTTP headers cannot all hold them.
_ONE_LINE = r"^[^\x00-\x1f\x7f]*$"
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=_ONE_LINE)]
OptionalText = Annotated[Text | None, AfterValidator(lambda text: text or None)]


def _iso_date(value: object) -> object:
    # Left to itself pydantic reads digits as seconds since 1970, and DICOM writes dates as digits.
    if value is None or isinstance(value, date):
        return value
    if not (text := str(value).strip()):
        return None
    try:
        return date.fromisoformat(text.replace("T", " ").partition(" ")[0].replace("/", "-"))
    except ValueError:
        raise ValueError("write the date as YYYY-MM-DD") from None


OptionalDate = Annotated[date | None, BeforeValidator(_iso_date)]


class Strict(BaseModel):
    """An immutable input whose misspelt fields are refused rather than ignored."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )


def spelled(synonyms: Mapping[str, str | None] | None = None) -> BeforeValidator:
    """Accept a word in any letter case, with `_` or `-`, or one of its `synonyms`."""
    known = {"": None, **(synonyms or {})}

    def standard(value: object) -> object:
        if not isinstance(value, str):
            return value
        word = value.strip().lower().replace("_", "-")
        return known.get(word, word)

    return BeforeValidator(standard)


def _path(place: Place) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in place).lstrip(".")


def explain(error: ValidationError, most: int = 5, name_of: Callable[[Place], str] = _path) -> str:
    """Name each wrong field and what is wrong with it, without quoting its value."""
    causes = []
    for problem in error.errors(include_input=False, include_url=False)[:most]:
        message = problem["msg"].removeprefix("Value error, ")
        if _ONE_LINE in message:
            message = "remove line breaks, tabs and other control characters"
        causes.append(f"{name_of(problem['loc'])}: {message}" if problem["loc"] else message)
    return "; ".join(causes)
