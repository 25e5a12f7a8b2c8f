"""Refusals in a reader's words. They name the API's fields in brackets, which the room omits."""

import re

_ASIDE = re.compile(r" \([^()`]*`[^()]*\)")


def without_fields(message: str) -> str:
    """What is left quotes only what a file could say."""
    return re.sub(r"`([^`]*)`", r"“\1”", _ASIDE.sub("", message))


def fields_in(message: str) -> list[str]:
    """The fields that could answer the refusal, so that a form can show its controls for them."""
    return re.findall(r"`(\w+)`", " ".join(_ASIDE.findall(message)))
