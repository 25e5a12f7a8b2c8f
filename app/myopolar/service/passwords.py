"""Hashing and checking passwords, with Argon2id."""

import secrets
import unicodedata
from functools import cache
from threading import BoundedSemaphore
from typing import Final

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from myopolar.domain.errors import RefusedError

SHORTEST: Final = 12

_LONGEST = 256
_FEWEST_DISTINCT = 5
_hasher = PasswordHasher()
_turns = BoundedSemaphore(2)  # each hash takes 64 MiB


def hashed(password: str) -> str:
    """Refuses a password that is too short or too plain."""
    if not SHORTEST <= len(password) <= _LONGEST or len(set(password)) < _FEWEST_DISTINCT:
        raise RefusedError(
            f"A password has {SHORTEST} to {_LONGEST} characters, at least {_FEWEST_DISTINCT} of "
            "them different. A few unrelated words will do."
        )
    with _turns:
        return _hasher.hash(_as_bytes(password))


def matches(password: str, password_hash: str | None) -> bool:
    """Takes as long without a hash as with one, so the time does not tell who has an account."""
    try:
        with _turns:
            return _hasher.verify(password_hash or _decoy(), _as_bytes(password))
    except VerifyMismatchError:
        return False


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_bytes())


def _as_bytes(password: str) -> bytes:
    # Keyboards differ in how they compose an accented letter.
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
