"""Whether a destination can be reached, found without sending it anything to keep."""

import socket
import ssl

from pydicom import uid

from myopolar.domain.errors import UndeliveredError
from myopolar.jobs.delivery.dicom_sender import associate, refusal_of_class
from myopolar.jobs.delivery.fhir_sender import search_patients
from myopolar.jobs.delivery.http_sender import trust
from myopolar.jobs.delivery.oauth import bearer
from myopolar.settings import Destination, DicomObject

_TIMEOUT_S = 5
_NO_ONE = "myopolar-doctor"
_SOP_CLASSES: dict[DicomObject, uid.UID] = {
    "sr": uid.ComprehensiveSRStorage,
    "capture": uid.SecondaryCaptureImageStorage,
    "pdf": uid.EncapsulatedPDFStorage,
}
_ANOTHER_HOST = (62, 64)  # OpenSSL's codes; Python's message for them would quote the address


def probe(destination: Destination, own_title: str) -> str:
    """What was shown to work. Raises `UndeliveredError` with the cause and the cure."""
    if destination.kind == "dicom":
        return _probe_pacs(destination, own_title)
    shown = _connect(destination)
    if destination.kind == "hl7":
        return f"{shown}. Only a delivery tests that it takes our messages."
    if destination.kind == "fhir" and destination.find_patient:
        search_patients(destination, None, _NO_ONE)
        return f"{shown}. It lets us search for patients. Only a delivery tests that we may write."
    if bearer(destination, _TIMEOUT_S):
        return f"{shown}. We get a token. Only a delivery tests the path and the token's rights."
    return f"{shown}. Only a delivery tests the path and the credentials."


def _probe_pacs(destination: Destination, own_title: str) -> str:
    classes = [_SOP_CLASSES[name] for name in sorted(destination.objects)]
    association = associate(destination, own_title, classes, _TIMEOUT_S)
    association.release()
    if refusals := [refusal for one in classes if (refusal := refusal_of_class(association, one))]:
        raise UndeliveredError(" ".join(refusals))
    return "It accepts an association for each of its objects."


def _connect(destination: Destination) -> str:
    host, secure = destination.address.hostname, destination.uses_tls
    port = destination.address.port or (443 if secure else 80)
    try:
        with socket.create_connection((host, port), _TIMEOUT_S) as connection:
            if secure:
                context = trust(destination.ca_file, destination.cert_file)
                context.wrap_socket(connection, server_hostname=host).close()
    except (socket.gaierror, UnicodeError):
        raise UndeliveredError("The host's name is unknown. Check the url.") from None
    except ssl.SSLCertVerificationError as error:
        raise UndeliveredError(
            "Its certificate is for another host. Use that name in the url."
            if error.verify_code in _ANOTHER_HOST
            else f"Its certificate is not trusted ({error.verify_message}). "
            "Renew it, or set the destination's CA_FILE to its authority."
        ) from None
    except ssl.SSLError:
        raise UndeliveredError("TLS fails. Check the url's scheme and port.") from None
    except OSError:
        raise UndeliveredError(
            "It does not answer. Check that it is up, the url and any firewall."
        ) from None
    return "Its certificate is trusted" if secure else "It accepts a connection, without TLS"
