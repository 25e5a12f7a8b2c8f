"""A hospital's chart on loopback: Medplum's FHIR router, and its HL7 v2 receiver.

with FhirServer(folder) as fhir, Hl7Receiver(folder) as hl7:
    patient = fhir.add_patient("P1")
    destinations = {"ehr": fhir.destination, "engine": hl7.destination}
    ...
    fhir.search("DiagnosticReport", patient=patient), hl7.messages()
"""

import json
from pathlib import Path
from typing import Any, Self

import hl7
import httpx

from harness.processes import Process, free_port, listens
from harness.servers import program

CLIENT_SECRET = "a secret: with+signs/that%need escaping"
_PEERS = Path(__file__).parent / "peers"


class _Peer:
    def __init__(self, script: str, folder: Path, *arguments: str | Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        command = [program("node", "nodejs"), _PEERS / script, str(self.port), *arguments]
        self.process = Process(command, folder / f"{script}.log", lambda: listens(self.port))

    def __enter__(self) -> Self:
        self.process.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.stop()


class FhirServer(_Peer):
    """It validates, stores and searches. `guarded` is the same server behind OAuth."""

    def __init__(self, folder: Path) -> None:
        super().__init__("fhir.mjs", folder, CLIENT_SECRET)
        root = f"http://127.0.0.1:{self.port}"
        self.destination = {"kind": "fhir", "url": f"{root}/fhir"}
        self._client = httpx.Client(trust_env=False, timeout=60, headers={"connection": "close"})
        self.guarded = {
            "kind": "fhir",
            "url": f"{root}/guarded",
            "token_url": f"{root}/oauth/token",
            "client_id": "myopolar",
            "client_secret": CLIENT_SECRET,
            "scope": "system/*.*",
        }

    def add_patient(self, number: str, system: str | None = None, **more: object) -> str:
        """Returns the reference to them. `more` are elements of the Patient."""
        identifier = {"value": number} | ({"system": system} if system else {})
        patient = {"resourceType": "Patient", "identifier": [identifier], **more}
        return f"Patient/{self.ask('POST', 'Patient', json=patient)['id']}"

    def search(self, kind: str, **wanted: str) -> list[dict[str, Any]]:
        """In the order of their first arrival."""
        found = self.ask("GET", kind, params={"_count": 1000, **wanted})
        return [entry["resource"] for entry in found.get("entry", ())]

    def clear(self) -> None:
        self.ask("DELETE", "")

    def ask(self, method: str, path: str, **more: Any) -> Any:
        url = f"{self.destination['url']}/{path}"
        return self._client.request(method, url, **more).raise_for_status().json()


class Hl7Receiver(_Peer):
    """It accepts every message.

    `tls` is a certificate for `localhost`, its key, and perhaps the authority of its clients.
    """

    def __init__(self, folder: Path, *tls: Path) -> None:
        self._received = folder / "received.jsonl"
        super().__init__("hl7.mjs", folder, self._received, *tls)
        self.destination = {"kind": "hl7", "url": f"mllp://127.0.0.1:{self.port}"}
        if tls:
            self.destination |= {"url": f"mllps://localhost:{self.port}", "ca_file": str(tls[0])}
        self.clear()

    def messages(self) -> list[hl7.Message]:
        """Oldest first. `message["OBR.F25"]` is a field, and `str(message)` the whole."""
        return [hl7.parse(json.loads(line)) for line in self._received.read_bytes().splitlines()]

    def clear(self) -> None:
        self._received.write_bytes(b"")
