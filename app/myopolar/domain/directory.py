"""A person as the hospital's directory describes them."""

from dataclasses import dataclass
from typing import NamedTuple

from myopolar.domain.caller import Role


class Identity(NamedTuple):
    """The only claims that never pass to another person (OpenID Connect Core 5.7)."""

    issuer: str
    subject: str


@dataclass(frozen=True, slots=True)
class Person:
    """`role` is None for one who is in no mapped group."""

    identity: Identity
    name: str
    role: Role | None
    signs_as: str | None
