"""C-ECHO and C-STORE, for listed senders alone."""

import logging
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from ipaddress import ip_address, ip_network
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, _config, evt
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from myopolar.domain.caller import Caller
from myopolar.domain.errors import MyopolarError, RefusedError, UnavailableError
from myopolar.exchange.dicom_status import PROCESSING_FAILURE, SUCCESS, comment_on, status_of
from myopolar.intake import limits
from myopolar.service.core import Service
from myopolar.service.receiving import DICOM_OWNER, check_instance, receive
from myopolar.settings import Sender

log = logging.getLogger(__name__)

# Of what a sender offers the first is taken, so nothing is compressed with loss for our sake.
_FIRST = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.RLELossless]
_FIRST += [uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless]
_SYNTAXES = list(dict.fromkeys([*_FIRST, *ALL_TRANSFER_SYNTAXES]))
_ASSOCIATIONS = 16
_PDU_BYTES = 131_072
_IDLE_S = 60
_LARGE_BYTES = 16 * limits.MB
_LARGE_AT_ONCE = 2
_UNKNOWN_CALLER = (0x01, 0x01, 0x03)  # PS3.8 table 9-21: for good, by the user, calling AE title


def admits(sender: Sender, peer: str) -> bool:
    """Whether an address is the sender's. A name is looked up each time, as containers move."""
    address = ip_address(peer.removeprefix("::ffff:"))
    with suppress(ValueError):
        return address in ip_network(sender.host, strict=False)
    with suppress(OSError, UnicodeError):
        return any(ip_address(x[4][0]) == address for x in socket.getaddrinfo(sender.host, None))
    return False


def acknowledge_promptly(connection: socket.socket) -> None:
    """After each send, or a peer that uses Nagle's algorithm idles 40 ms in its answer."""
    if sys.platform == "linux":
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


class _Shared(list[PresentationContext]):
    """Negotiation changes none, and pynetdicom's copy of them would cost 60 ms an association."""

    def __deepcopy__(self, _memo: object) -> list[PresentationContext]:
        return list(self)


class _Metered(socket.socket):
    """Bounds memory, in which pynetdicom gathers a whole file before we hear of it.

    A large file is read on only when it has a turn, and one past the limit ends its connection.
    """

    def __init__(self, accepted: socket.socket, turns: threading.Semaphore) -> None:
        super().__init__(fileno=accepted.detach())
        self._turns = turns
        self._held: list[threading.Semaphore] = []  # popped, since two threads can end a turn
        self._unanswered = 0

    def recv(self, size: int, flags: int = 0) -> bytes:
        data = b""
        try:
            if self._unanswered > limits.FILE_BYTES.most + limits.MB:
                raise ConnectionAbortedError
            if self._unanswered > _LARGE_BYTES and not self._held:
                if not self._turns.acquire(timeout=_IDLE_S):
                    raise ConnectionAbortedError
                self._held.append(self._turns)
            data = super().recv(size, flags)
        finally:
            if not data:
                self._end_turn()
        self._unanswered += len(data)
        return data

    def send(self, data: Any, flags: int = 0) -> int:
        self._unanswered = 0
        self._end_turn()
        sent = super().send(data, flags)
        acknowledge_promptly(self)
        return sent

    def shutdown(self, how: int) -> None:
        self._end_turn()
        super().shutdown(how)

    def _end_turn(self) -> None:
        with suppress(IndexError):
            self._held.pop().release()


class _Server(ThreadedAssociationServer):
    senders: Sequence[Sender]
    turns: threading.Semaphore

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        accepted, address = super().get_request()
        connection = _Metered(accepted, self.turns)
        connection.settimeout(_IDLE_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection, address

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """A stranger is turned away before a byte of theirs is read."""
        if not (listed := any(admits(sender, client_address[0]) for sender in self.senders)):
            log.warning("unlisted address", extra={"facts": {"address": client_address[0]}})
        return listed


def listening(
    service: Service, host: str, port: int
) -> AbstractContextManager[ThreadedAssociationServer]:
    """A bound server that commits what it is sent, for the caller to `serve_forever`."""
    settings = service.settings
    if not settings.dicom_senders:
        raise RefusedError("No one may send yet. Set MYOPOLAR_DICOM_SENDERS, as in PACS@10.0.0.5.")
    store = partial(_store, service=service, checks=threading.Semaphore(_LARGE_AT_ONCE))
    return storage_server(settings.dicom_ae_title, settings.dicom_senders, host, port, store)


@contextmanager
def storage_server(
    ae_title: str,
    senders: Sequence[Sender],
    host: str,
    port: int,
    store: Callable[[evt.Event], Dataset | int],
) -> Iterator[ThreadedAssociationServer]:
    """A bound server whose answer to each C-STORE is `store`'s."""
    _config.LOG_HANDLER_LEVEL = "none"  # its own handlers would describe every message
    entity = AE(ae_title)
    entity.require_called_aet = True
    entity.maximum_associations = _ASSOCIATIONS
    entity.maximum_pdu_size = _PDU_BYTES
    entity.network_timeout = _IDLE_S
    for sop_class in (Verification, *(c.abstract_syntax for c in AllStoragePresentationContexts)):
        entity.add_supported_context(str(sop_class), _SYNTAXES)
    handlers: list[Any] = [(evt.EVT_REQUESTED, _check_sender, [senders]), (evt.EVT_C_STORE, store)]
    try:
        server = entity.make_server((host, port), evt_handlers=handlers, server_class=_Server)
    except OSError as error:
        raise UnavailableError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    assert isinstance(server, _Server)
    server.contexts = _Shared(server.contexts)
    server.senders, server.turns = senders, threading.Semaphore(_LARGE_AT_ONCE)
    try:
        yield server
    finally:
        for association in server.active_associations:
            association.abort()
        server.server_close()


def _check_sender(event: evt.Event, senders: Sequence[Sender]) -> None:
    peer: Any = event.assoc.requestor
    title = peer.primitive.calling_ae_title.strip()
    if not any(sender.ae_title == title and admits(sender, peer.address) for sender in senders):
        log.warning("unlisted sender", extra={"facts": {"ae": title, "address": peer.address}})
        event.assoc.acse.send_reject(*_UNKNOWN_CALLER)
        event.assoc.kill()  # which first lets the rejection go out


def _store(event: evt.Event, service: Service, checks: threading.Semaphore) -> Dataset:
    caller = Caller(f"{DICOM_OWNER}:{event.assoc.requestor.ae_title.strip()}", "submit")
    answer = Dataset()
    try:
        data = event.encoded_dataset()
        with checks:  # a small deflated file can be a large one
            arrival = check_instance(data)
        receive(service, caller, arrival, DICOM_OWNER)
    except MyopolarError as error:
        answer.Status, answer.ErrorComment = status_of(error), comment_on(error)
        log.warning("instance refused", exc_info=error, extra={"facts": {"sender": caller.name}})
    except Exception:
        answer.Status = PROCESSING_FAILURE
        log.exception("could not store an instance")
    else:
        answer.Status = SUCCESS
    return answer
