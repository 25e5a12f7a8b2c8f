"""Working through one destination's deliveries, so that one that is down delays no other."""

import logging

from app.domain.errors import ConflictError, NotFoundError
from app.exchange.delivering import Receipt, deliver
from app.exchange.errors import UndeliveredError
from app.service.core import Service
from app.store import deliveries

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 100  # about four days
_FIRST_WAIT_S, _LONGEST_WAIT_S = 2, 3600
_LEASE_S = 50


def wait_s(attempt: int) -> float:
    """How long after this attempt the next is made."""
    return float(min(_FIRST_WAIT_S << (attempt - 1), _LONGEST_WAIT_S))


def deliver_next(service: Service, name: str) -> bool:
    """Make one attempt. False if nothing is due."""
    with service.database.write() as connection:
        attempt = deliveries.claim(connection, name, _LEASE_S)
    if attempt is None:
        return False
    facts = {"delivery": attempt.id, "destination": name, "attempt": attempt.number}
    try:
        receipt = deliver(service, name, attempt.study_id, attempt.revision)
    except NotFoundError:  # erased, and the delivery with it
        return True
    except ConflictError as error:  # it cannot be rendered, on this attempt or any other
        receipt = Receipt("failed", str(error))
    except Exception as error:
        detail = str(error)
        if not isinstance(error, UndeliveredError):
            log.exception("could not make a delivery", extra={"facts": facts})
            detail = f"A fault in the service ({type(error).__name__}). Its log has the place."
        receipt = Receipt("pending" if attempt.number < MAX_ATTEMPTS else "failed", detail)
    with service.database.write() as connection:
        again_in_s = wait_s(attempt.number)
        deliveries.end(
            connection, attempt, receipt.status, receipt.detail, receipt.withheld, again_in_s
        )
    level = logging.WARNING if receipt.status in ("pending", "failed") else logging.INFO
    log.log(level, "delivery", extra={"facts": facts | {"status": receipt.status}})
    return True
