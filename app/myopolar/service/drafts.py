"""Unfinished reads and reports.

They are kept here and never in the browser, so that they outlast a session and the next person at
the workstation finds nothing.
"""

from myopolar.domain.caller import Caller
from myopolar.domain.errors import RefusedError
from myopolar.service.access import authorize
from myopolar.service.core import Service
from myopolar.store import drafts
from myopolar.store.drafts import Draft, Form

_LONGEST = 20_000  # characters: an impression, the draft that it came from, and room to spare


def keep(
    service: Service,
    caller: Caller,
    study_id: str,
    revision: int | None,
    form: Form,
    fields: dict[str, str],
) -> None:
    """Only the caller can get it back. It is no read, and lifts no blinding."""
    authorize(caller, "read")
    if sum(map(len, fields.values())) > _LONGEST:
        raise RefusedError(f"A draft holds at most {_LONGEST:,} characters. Shorten the text.")
    with service.database.write() as connection:
        study = service.studies.held(connection, caller, study_id, revision)
        drafts.keep(connection, study.id, caller.name, form, study.revision, fields)


def discard(service: Service, caller: Caller, study_id: str, *forms: Form) -> None:
    """Forget the caller's drafts of these forms."""
    with service.database.write() as connection:
        study = service.studies.find(connection, caller, study_id)
        drafts.discard(connection, study.id, caller.name, *forms)


def of_study(service: Service, caller: Caller, study_id: str) -> dict[Form, Draft]:
    """The caller's own."""
    with service.database.read() as connection:
        return drafts.of_reader(connection, study_id, caller.name)
