"""Who may do what. Every route and page decides by `authorize`."""

from typing import Final, Literal

from myopolar.domain.caller import Caller, Role
from myopolar.domain.errors import ForbiddenError, RefusedError
from myopolar.domain.final import signer_name

Action = Literal["submit", "view", "reanalyse", "read", "erase", "administer"]

_ROLES: Final[dict[Action, tuple[Role, ...]]] = {
    "submit": ("submit", "admin"),
    "view": ("submit", "read", "admin"),
    "reanalyse": ("submit", "read", "admin"),
    "read": ("read", "admin"),
    "erase": ("admin",),
    "administer": ("admin",),
}


def may(caller: Caller, action: Action) -> bool:
    """Whether the caller's role allows the action."""
    return caller.role in _ROLES[action]


def authorize(caller: Caller, action: Action) -> None:
    """Refuse an action that the caller's role does not allow."""
    if not may(caller, action):
        roles = " or ".join(_ROLES[action])
        raise ForbiddenError(f"The {caller.role} role cannot do this; it needs {roles}.")


def may_sign(caller: Caller) -> bool:
    """No role may by itself."""
    return bool(caller.signs_as) and may(caller, "read")


def checked_signer(role: Role, signs_as: str | None) -> str | None:
    """The name under which a key or an account of this role is to sign."""
    if signs_as is None:
        return None
    if role not in _ROLES["read"]:
        raise RefusedError(f"The {role} role cannot sign; it needs {' or '.join(_ROLES['read'])}.")
    return signer_name(signs_as)


def only_owner(caller: Caller) -> str | None:
    """The owner whose studies this caller is confined to, or None for all studies."""
    return caller.name if caller.role == "submit" else None
