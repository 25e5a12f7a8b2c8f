"""Building blocks for what callers send: read tolerantly, never guessed."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

# Control characters are refused because PostgreSQL, DICOM and HTTP headers cannot all hold them.
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")
]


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


def explain(error: ValidationError, most: int = 5) -> str:
    """Name each wrong field and what is wrong with it, without quoting its value."""
    causes = []
    for problem in error.errors(include_input=False, include_url=False)[:most]:
        place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        causes.append(f"{place.lstrip('.')}: {message}" if place else message)
    return "; ".join(causes)
