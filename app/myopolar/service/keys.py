"""Making, checking and revoking API keys."""

import hashlib
import re
import secrets

from myopolar.domain.caller import OPERATOR, Caller, Role
from myopolar.domain.errors import NotFoundError, RefusedError, UnauthenticatedError
from myopolar.service.access import checked_signer
from myopolar.service.batcher import Batcher
from myopolar.store import audit, keys, ledger
from myopolar.store.database import Database


def digest(secret: str) -> str:
    """What is stored of a random 256-bit secret, which needs no salt or slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()


def check_name(name: str) -> None:
    """Refuse a caller's name that would not read plainly in the audit trail."""
    if not re.fullmatch(r"\w[\w.@ -]{0,63}", name):
        raise RefusedError("A name has 1 to 64 letters, digits, spaces or any of _ . @ -")


class Keys:
    """Keys of one name are one caller, so a key can be replaced without losing its studies."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lookup = Batcher(self._callers)

    def create(self, name: str, role: Role, signs_as: str | None = None) -> str:
        """Returns the key, which cannot be shown again."""
        check_name(name)
        signs_as = checked_signer(role, signs_as)
        key = f"myo_{secrets.token_urlsafe(32)}"
        with self._database.write() as connection:
            keys.add(connection, name, role, digest(key), signs_as)
            action = f"create key for signer {signs_as}" if signs_as else "create key"
            audit.record(connection, audit.Entry(OPERATOR.name, action, f"key:{name}"))
        return key

    def every(self) -> list[keys.KeyRecord]:
        with self._database.read() as connection:
            return keys.every(connection)

    def revoke(self, name: str, key_id: int | None = None) -> int:
        """Takes effect with the next request, on every replica."""
        with ledger.recording(self._database) as (connection, changes):
            if not (digests := keys.revoke(connection, name, key_id)):
                raise NotFoundError("No such live key. `myopolar keys list` shows them.")
            by, subject = OPERATOR.name, f"key:{name}"
            changes += (
                ledger.Change(actor=by, action="revoke key", subject=subject, key_digest=revoked)
                for revoked in digests
            )
        return len(digests)

    async def authenticate(self, key: str | None) -> Caller:
        if not key:
            raise UnauthenticatedError(
                "Send the header `Authorization: Bearer KEY`. `myopolar keys create` makes a key."
            )
        if caller := await self._lookup(digest(key)):
            return caller
        raise UnauthenticatedError("The key is unknown or revoked. Ask the operator for a new one.")

    def _callers(self, digests: list[str]) -> list[Caller | None]:
        with self._database.read() as connection:
            return keys.callers(connection, digests)
