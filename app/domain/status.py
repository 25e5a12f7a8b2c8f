"""The life cycle of a revision."""

from typing import Final, Literal

Status = Literal["receiving", "queued", "running", "done", "nondiagnostic", "failed"]
Ending = Literal["done", "nondiagnostic", "failed"]

ENDED: Final = frozenset({"done", "nondiagnostic", "failed"})
UNENDED: Final = ("receiving", "queued", "running")
