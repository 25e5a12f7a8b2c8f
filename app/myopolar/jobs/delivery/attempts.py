"""Working through one destination's deliveries, so that one that is down delays no other."""

import logging

from myopolar.domain.errors import ConflictError, NotFoundError, UndeliveredError
from myopolar.jobs.delivery.forms import Receipt
from myopolar.jobs.delivery.sending import deliver
from myopolar.settings import Settings
from myopolar.store import deliveries
from myopolar.store.database import Database
from myopolar.store.deliveries import DeliveryStatus

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 100  # about four days
_FIRST_WAIT_S, _LONGEST_WAIT_S = 2, 3600
_LEASE_S = 50


def wait_s(attempt: int) -> float:
    """How long after this attempt the next is made."""
    return float(min(_FIRST_WAIT_S << (attempt - 1), _LONGEST_WAIT_S))


def deliver_next(settings: Settings, database: Database, name: str) -> bool:
    """Make one attempt. False if nothing is due."""
    with database.write() as connection:
        attempt = deliveries.claim(connection, name, _LEASE_S)
    if attempt is None:
        return False
    facts = {"delivery": attempt.id, "destination": name, "attempt": attempt.number}
    again: DeliveryStatus = "pending" if attempt.number < MAX_ATTEMPTS else "failed"
    again_in_s = wait_s(attempt.number)
    try:
        receipt = deliver(settings, database, name, attempt)
    except NotFoundError:  # erased, and the delivery with it
        return True
    except ConflictError as error:  # it cannot be rendered, on this attempt or any other
        receipt = Receipt("failed", str(error))
    except UndeliveredError as error:
        receipt = Receipt("failed" if error.final else again, str(error), answer=error.answer)
        again_in_s = max(again_in_s, min(error.wait_s, _LONGEST_WAIT_S))
    except Exception as error:
        log.exception("could not make a delivery", extra={"facts": facts})
        detail = f"A fault in the service ({type(error).__name__}). Its log has the place."
        receipt = Receipt(again, detail)
    with database.write() as connection:
        outcome = receipt.status, receipt.detail, receipt.withheld
        deliveries.end(connection, attempt, *outcome, again_in_s, receipt.answer)
    if deliveries.OUTSIDE_SCOPE in (receipt.detail or ""):
        log.warning("a study is outside the scope of the site's model", extra={"facts": facts})
    level = logging.WARNING if receipt.status in ("pending", "failed") else logging.INFO
    log.log(level, "delivery", extra={"facts": facts | {"status": receipt.status}})
    return True
