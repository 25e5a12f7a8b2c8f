"""Who is asking."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["submit", "read", "admin"]


@dataclass(frozen=True, slots=True)
class Caller:
    """`name` says what sort of caller it is, too: `key:pacs`, `user:reader1`."""

    name: str
    role: Role
    signs_as: str | None = None  # FAMILY^GIVEN, for one who has the right to sign


OPERATOR = Caller("operator", "admin")  # whoever runs a command beside the database
