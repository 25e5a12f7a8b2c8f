"""Sending an HL7 v2 message over MLLP, and reading its acknowledgement."""

import asyncio
import ssl

import hl7
from hl7.mllp import InvalidBlockError, open_hl7_connection

from myopolar.domain.errors import UndeliveredError
from myopolar.jobs.delivery.http_sender import excerpt, trust
from myopolar.settings import Destination

_LONGEST_ACKNOWLEDGEMENT = 2**22  # some receivers quote the whole message
_ACCEPTED = ("AA", "CA")
# Chapter 2.9: each refusal, and whether the same message would be refused again.
_REFUSALS = {"AE": True, "CR": True, "AR": False, "CE": False}


def send(destination: Destination, message: bytes, timeout_s: float) -> None:
    """Raises `UndeliveredError` unless the receiver accepts this very message."""
    try:
        answer = asyncio.run(_exchange(destination, message, timeout_s))
    except ssl.SSLError:
        raise UndeliveredError("TLS fails. `myopolar doctor` says why.") from None
    except (InvalidBlockError, ValueError):
        raise UndeliveredError("Its answer is not MLLP. Check the url's scheme and port.") from None
    except (OSError, EOFError) as error:
        raise UndeliveredError(
            f"No acknowledgement ({type(error).__name__}). Check that it is up, and the url."
        ) from None
    control_id = str(hl7.parse(message.partition(b"\r")[0].decode()).segment("MSH")[10])
    code, acknowledged, said = _acknowledgement(answer)
    words = excerpt(said, destination)
    if code in _REFUSALS and acknowledged in (control_id, ""):  # empty if it could not be parsed
        final = _REFUSALS[code]
        cure = " The same message would be refused again: mend the cause, then retry it."
        raise UndeliveredError(f"It answered {code}.{cure * final}", words, final)
    if acknowledged != control_id:
        raise UndeliveredError("It did not acknowledge this message: MSA-2 is not its id.", words)
    if code not in _ACCEPTED:
        raise UndeliveredError("Its acknowledgement has no known code in MSA-1.", words)


async def _exchange(destination: Destination, message: bytes, timeout_s: float) -> bytes:
    """On a connection of its own, so that no late answer can be taken for the next message's."""
    address = destination.address
    tls = trust(destination.ca_file, destination.cert_file) if destination.uses_tls else None
    async with asyncio.timeout(timeout_s):
        reader, writer = await open_hl7_connection(
            address.hostname, address.port, ssl=tls, limit=_LONGEST_ACKNOWLEDGEMENT
        )
        try:
            writer.writeblock(message)
            await writer.drain()
            answer: bytes = await reader.readblock()
            return answer
        finally:
            writer.close()
            writer.transport.abort()  # or TLS would wait for a farewell that may never come


def _acknowledgement(answer: bytes) -> tuple[str, str, str]:
    """MSA-1, MSA-2, and the segments that say why. The library's accessors would log the text."""
    text = "\r".join(line.decode(errors="replace") for line in answer.splitlines() if line)
    try:
        message = hl7.parse(text)
        [verdict] = message.segments("MSA")
    except (hl7.ParseException, AssertionError, LookupError, ValueError):
        raise UndeliveredError("Its answer is not an HL7 acknowledgement.") from None
    code, acknowledged = [*map(str, verdict[1:3]), "", ""][:2]
    said = " ".join(line for line in text.split("\r") if line.startswith(("MSA", "ERR")))
    return code, acknowledged, said
