"""Seeing what became of results, and sending one again."""

from myopolar.domain.caller import Caller
from myopolar.domain.errors import NotFoundError
from myopolar.service.access import authorize
from myopolar.service.core import Service
from myopolar.store import audit, deliveries
from myopolar.store.deliveries import Delivery, DeliveryFilter


def page(service: Service, caller: Caller, wanted: DeliveryFilter) -> list[Delivery]:
    """Deliveries of all studies, newest first."""
    authorize(caller, "administer")
    with service.database.read() as connection:
        found = deliveries.page(connection, wanted)
    return _audited(service, caller, found)


def of_study(
    service: Service, caller: Caller, study_id: str, revision: int | None
) -> list[Delivery]:
    """Those of one study, or of one of its revisions."""
    with service.database.read() as connection:
        study = service.studies.find(connection, caller, study_id, revision)
        found = [
            d for d in deliveries.of_study(connection, study.id) if revision in (None, d.revision)
        ]
        if service.studies.hides_from(connection, caller, study.id):
            # What was left out tells what there was, such as a fixed defect.
            hidden: dict[str, object] = {"answer": None, "withheld": []}
            return [delivery.model_copy(update=hidden) for delivery in found]
    return _audited(service, caller, found)


def retry(service: Service, caller: Caller, delivery_id: int) -> Delivery:
    """Send it now, under the destination's present settings."""
    authorize(caller, "administer")
    with service.database.write() as connection:
        if (delivery := deliveries.retry(connection, delivery_id)) is None:
            raise NotFoundError("No such delivery. GET /deliveries lists them.")
        action = f"deliver again to {delivery.destination}"
        audit.record(
            connection, audit.Entry(caller.name, action, delivery.study_id, delivery.revision)
        )
    return delivery


def _audited(service: Service, caller: Caller, shown: list[Delivery]) -> list[Delivery]:
    """A destination's answer may quote the report, so to see it is to see the opinion."""
    if quoted := {(d.study_id, d.revision) for d in shown if d.answer}:
        entries = [audit.Entry(caller.name, "list", *one, opinion_shown=True) for one in quoted]
        with service.database.write() as connection:
            audit.record(connection, *audit.unrecorded(connection, caller.name, entries))
    return shown
