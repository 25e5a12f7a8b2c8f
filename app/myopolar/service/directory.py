"""Signing in through the hospital's directory, whose groups decide what a person may do."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection

from myopolar.domain.caller import Role
from myopolar.domain.directory import Identity, Person
from myopolar.domain.errors import ForbiddenError, RefusedError
from myopolar.service import oidc
from myopolar.service.access import checked_signer
from myopolar.service.accounts import account_name, actor
from myopolar.service.sessions import begin
from myopolar.settings import Provider
from myopolar.store import accounts, audit, sessions
from myopolar.store.database import Database

log = logging.getLogger(__name__)

_PREFIX = "sso/"  # no local account's name has a slash
_DIRECTORY = "directory"  # as the audit trail names it
_SIGNER_CLAIMS = ("family_name", "given_name")
_REFUSALS = {
    "disabled": "Your account here is disabled. Ask the operator.",
    "no mapped group": "You are in none of the groups that may use this service. Ask the operator.",
}


async def identify(provider: Provider, attempt: oidc.Attempt, answer: Mapping[str, str]) -> Person:
    """Whom the provider has sent back, given the query that they came back with."""
    if "error" in answer or not answer.get("code"):
        reason = oidc.error_code(answer.get("error"))
        raise ForbiddenError(f"The provider did not sign you in ({reason}).")
    wanted = [provider.groups_claim, provider.name_claim]
    wanted += _SIGNER_CLAIMS if provider.sign_groups else ()
    return person_of(provider, await oidc.redeem(provider, attempt, answer["code"], wanted))


def person_of(provider: Provider, claims: oidc.Claims) -> Person:
    """Of several roles, the person gets the one that sees most."""
    said = oidc.claim(claims, provider.groups_claim)
    if said is None:
        log.warning("the provider sent no groups: check SCOPES, GROUPS_CLAIM and its own limit")
    groups = {one for one in (said if isinstance(said, list) else [said]) if isinstance(one, str)}
    roles: dict[Role, frozenset[str]] = {
        "admin": provider.admin_groups,
        "read": provider.read_groups,
        "submit": provider.submit_groups,
    }
    role = next((role for role, mapped in roles.items() if mapped & groups), None)
    signs_as = _signer(role, claims) if role and provider.sign_groups & groups else None
    name = account_name(_text(oidc.claim(claims, provider.name_claim)) or claims["sub"])
    plain = re.sub(r"[^\w.@ -]", "_", name)[:64].strip()
    return Person(Identity(provider.issuer, claims["sub"]), plain, role, signs_as)


def sign_in(database: Database, person: Person) -> str:
    """Bring the person's account into line with the directory, and return a session's token."""
    with database.write() as connection:
        account = accounts.of_identity(connection, person.identity) or _enrol(connection, person)
        barred = _follow(connection, account, person) if account else "no mapped group"
        if account and not barred:
            return begin(connection, account.name)
        who = actor(account.name) if account else f"{_DIRECTORY}:{person.name}"
        audit.record(connection, audit.Entry(who, f"fail to sign in: {barred}", who))
    raise ForbiddenError(_REFUSALS[barred or "disabled"])


def _signer(role: Role, claims: oidc.Claims) -> str | None:
    """A name is never guessed or cut short, since it goes under a report."""
    parts = [_text(claims.get(name)) for name in (*_SIGNER_CLAIMS, "middle_name")]
    try:
        # A caret inside one part would move the others, and `=` is refused.
        return checked_signer(role, "^".join(part.replace("^", "=") for part in parts))
    except RefusedError:
        log.warning(
            "a member of SIGN_GROUPS gets no right to sign: that needs the role read or admin, "
            "and a family_name and a given_name of 64 bytes in all, with no ^, \\ or ="
        )
        return None


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""


def _enrol(connection: Connection, person: Person) -> accounts.Account | None:
    if not person.role:
        return None
    account = accounts.add_identity(connection, _PREFIX + person.name, person.role, person.identity)
    _record(connection, account, f"create account with role {person.role}")
    return account


def _follow(
    connection: Connection, account: accounts.Account, person: Person
) -> accounts.Bar | None:
    """Returns what keeps the person out, if anything. Their other sessions change too."""
    if account.barred == "disabled":
        return account.barred
    role = person.role or account.role
    barred: accounts.Bar | None = None if person.role else "no mapped group"
    accounts.change(connection, account.name, role=role, signs_as=person.signs_as, barred=barred)
    if (role, barred) != (account.role, account.barred):
        _record(connection, account, f"set role {person.role or 'none'}")
    if person.signs_as != account.signs_as:
        _record(connection, account, f"set signer {person.signs_as or 'none'}")
    if barred:
        sessions.end_all(connection, account.name)
    return barred


def _record(connection: Connection, account: accounts.Account, action: str) -> None:
    audit.record(connection, audit.Entry(_DIRECTORY, action, actor(account.name)))
