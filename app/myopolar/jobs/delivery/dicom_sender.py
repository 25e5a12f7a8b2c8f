"""Sending results to a PACS with C-STORE."""

import socket
from collections.abc import Sequence
from typing import Any

from pydicom import Dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from myopolar.domain.errors import UndeliveredError
from myopolar.settings import Destination


def store(
    destination: Destination, own_title: str, datasets: Sequence[Dataset], timeout_s: float
) -> None:
    """Send all that the PACS will take. Raises `UndeliveredError` unless that was all of them."""
    association = associate(destination, own_title, [d.SOPClassUID for d in datasets], timeout_s)
    try:
        faults = [
            fault for dataset in datasets if (fault := _fault_of_sending(association, dataset))
        ]
    finally:
        association.release()
    if faults:
        raise UndeliveredError(" ".join(faults))


def associate(
    destination: Destination, own_title: str, sop_classes: Sequence[UID], timeout_s: float
) -> Association:
    """Propose storing these classes. Raises `UndeliveredError` unless the PACS considers them."""
    entity = AE(own_title)
    entity.connection_timeout = entity.acse_timeout = timeout_s
    entity.dimse_timeout = entity.network_timeout = timeout_s
    for sop_class in sop_classes:
        entity.add_requested_context(sop_class, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
    address = destination.address
    try:
        association = entity.associate(
            address.hostname or "",
            address.port or 0,
            ae_title=destination.ae_title,
            evt_handlers=[(evt.EVT_CONN_OPEN, _send_promptly)],
        )
    except OSError:
        raise UndeliveredError("The host's name is unknown. Check the url.") from None
    if association.is_rejected:
        raise UndeliveredError(
            f"The PACS rejected the association. Check its AE title, and that it lists {own_title}."
        )
    if not association.is_established and not association.rejected_contexts:
        raise UndeliveredError("The PACS does not answer. Check that it is up, and the url.")
    _keep_answers_for_the_asker(association)
    return association


def refusal_of_class(association: Association, sop_class: UID) -> str | None:
    """The cause and cure, if the PACS turned this class down."""
    if any(c.abstract_syntax == sop_class for c in association.accepted_contexts):
        return None
    return f"The PACS does not take {sop_class.name}; leave it out of the destination's `objects`."


def _keep_answers_for_the_asker(association: Association) -> None:
    """pynetdicom's own thread polls for requests, and on a busy machine takes and drops answers.

    It is meant to be paused meanwhile, but counts as paused for a moment after it has woken. No
    request is served on our associations, so it is given nothing.
    """
    dimse: Any = association.dimse
    get = dimse.get_msg
    dimse.get_msg = lambda block=False: get(block=True) if block else (None, None)


def _send_promptly(event: evt.Event) -> None:
    if (wrapper := event.assoc.dul.socket) and wrapper.socket:
        wrapper.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _fault_of_sending(association: Association, dataset: Dataset) -> str | None:
    kind = dataset.SOPClassUID.name
    if refusal := refusal_of_class(association, dataset.SOPClassUID):
        return refusal
    answer = association.send_c_store(dataset) if association.is_established else Dataset()
    if "Status" not in answer:
        return f"The PACS did not answer {kind}."
    if code_to_category(answer.Status) in ("Success", "Warning"):
        return None
    return f"The PACS refused {kind} with status {answer.Status:04X}."
