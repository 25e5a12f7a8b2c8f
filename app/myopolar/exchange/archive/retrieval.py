"""C-FIND and C-MOVE in the study root (PS3.4 C.4), with a listener for what is moved."""

import socketserver
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import _config, evt
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from myopolar.domain.errors import UnavailableError, UndeliveredError
from myopolar.domain.submission import Upload
from myopolar.exchange.dicom_status import OUT_OF_RESOURCES, SUCCESS
from myopolar.exchange.listener import acknowledge_promptly, storage_server
from myopolar.intake import limits
from myopolar.intake.dicom.header import header_of, text
from myopolar.jobs.delivery.dicom_sender import associate
from myopolar.service.importing import UnfetchedError
from myopolar.settings import Destination, Sender

Level = Literal["STUDY", "SERIES", "IMAGE"]

_FIND, _MOVE = UID("1.2.840.10008.5.1.4.1.2.2.1"), UID("1.2.840.10008.5.1.4.1.2.2.2")
_CONNECT_S, _ANSWER_S = 15, 600  # an old study may have to come from slow storage
_UNKNOWN_DESTINATION = 0xA801
_FRUITLESS_MOVES = 20  # before any image has come, this many show that none ever will


class Answers(NamedTuple):
    """`status` is the last that the PACS sent: 0 unless it says that it did not finish."""

    found: list[Dataset]
    status: int


class Pacs:
    """One association, which is made again if the PACS drops it."""

    def __init__(self, peer: Destination, own_title: str, port: int) -> None:
        self._peer, self._title, self._port = peer, own_title, port
        self._association: Association | None = None
        self._moving: tuple[str, list[Upload]] | None = None  # the study, and its files so far
        self._moved_bytes = 0
        self._fruitless: int | None = 0  # None once an image has come

    def find(self, level: Level, most: int | None = None, /, **keys: str) -> Answers:
        """A key with an empty value is asked for. It hangs up after `most` answers."""
        found, last = [], None
        for status, answer in self.association().send_c_find(_query(level, keys), _FIND):
            last = status.get("Status")
            found += [answer] if answer else []
            if len(found) == most:
                self.close()
                break
        if last is None:
            raise UnavailableError(
                f"The PACS did not answer a query. Check that it is up and lets {self._title} "
                "query from this machine, and run the import again to go on."
            )
        return Answers(found, last)

    def move(self, level: Level, **keys: str) -> list[Upload]:
        """All that matches, in one study. Raises `UnfetchedError` if only some came."""
        files: list[Upload] = []
        self._moving, self._moved_bytes, last = (keys["StudyInstanceUID"], files), 0, Dataset()
        try:
            moves = self.association().send_c_move(_query(level, keys), self._title, _MOVE)
            *_, (last, _) = moves
        finally:
            self._moving = None
        limits.UNZIPPED_BYTES.check(self._moved_bytes, "The study")
        status = last.get("Status")
        if self._fruitless is not None:
            self._fruitless = None if files else self._fruitless + 1
        if status == _UNKNOWN_DESTINATION or self._fruitless == _FRUITLESS_MOVES:
            raise UnavailableError(f"The PACS does not send what it lists. {self._cure}")
        ended = status is not None and code_to_category(status) in ("Success", "Warning")
        if not (ended and files) or last.get("NumberOfFailedSuboperations"):
            how = "no answer" if status is None else f"status {status:04X}"
            cure = "" if self._fruitless is None else self._cure
            raise UnfetchedError(f"The PACS did not send all of it ({how}). {cure}".strip())
        return files

    def association(self) -> Association:
        if not (self._association and self._association.is_established):
            try:
                made = associate(self._peer, self._title, [_FIND, _MOVE], _CONNECT_S)
            except UndeliveredError as error:
                raise UnavailableError(str(error)) from None
            if len(made.accepted_contexts) < 2:
                made.release()
                raise UnavailableError(f"The PACS does not let {self._title} query and retrieve.")
            made.dimse_timeout = made.network_timeout = _ANSWER_S
            made.bind(evt.EVT_DATA_SENT, _hurry)
            self._association = made
        return self._association

    def close(self) -> None:
        if self._association:
            self._association.abort()  # which, unlike a release, does not wait for a move to end

    def receive(self, event: evt.Event) -> int:
        """Anything that was not asked for is refused, so that its sender keeps it."""
        file = Upload("An image from the PACS", event.encoded_dataset())
        study_uid = text(header_of(file).dataset, "StudyInstanceUID")
        if not (moving := self._moving) or study_uid != moving[0]:
            return OUT_OF_RESOURCES
        self._moved_bytes += len(file.data)
        if self._moved_bytes > limits.UNZIPPED_BYTES.most:
            return OUT_OF_RESOURCES
        moving[1].append(file)
        return SUCCESS

    @property
    def _cure(self) -> str:
        return (
            f"It must know the AE title {self._title} at this machine's port {self._port}, and be "
            "able to reach it. If it sends from another title or address than the one that it "
            "answers on, add that to MYOPOLAR_DICOM_SENDERS."
        )


@contextmanager
def connected(
    peer: Destination, own_title: str, port: int, senders: tuple[Sender, ...]
) -> Iterator[Pacs]:
    """Listens only on the address by which this machine reaches the PACS."""
    _config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
    pacs = Pacs(peer, own_title, port)
    with ExitStack() as stack:
        stack.callback(pacs.close)
        link: Any = pacs.association().dul.socket
        own_host, peer_host = link.socket.getsockname()[0], link.socket.getpeername()[0]
        senders += (Sender(ae_title=peer.ae_title, host=peer_host),)
        server = stack.enter_context(
            storage_server(own_title, senders, own_host, port, pacs.receive)
        )
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        stack.callback(socketserver.BaseServer.shutdown, server)
        yield pacs


def _hurry(event: evt.Event) -> None:
    if (wrapper := event.assoc.dul.socket) and wrapper.socket:
        acknowledge_promptly(wrapper.socket)


def _query(level: Level, keys: dict[str, str]) -> Dataset:
    query = Dataset()
    for keyword, value in {"QueryRetrieveLevel": level, **keys}.items():
        setattr(query, keyword, value)
    return query
