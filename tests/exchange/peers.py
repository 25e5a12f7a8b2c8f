"""The other side: a real PACS, DCMTK's tools, and a web server that records what it is sent."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from harness.servers import program

_SUMMARY = "Error - Dicom dataset contains invalid data values for Value Representations"
_TOO_LONG = re.compile(
    r"(?P<vr>PN|LO|SH) \[1\] = <(?P<value>.*)> - Length invalid .* expected <= (?P<most>\d+)$"
)


def dcmtk(tool, *arguments):
    # pynetdicom installs programs of the same names.
    command = [Path(program("dsrdump", "dcmtk")).with_name(tool), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)


def errors_in(data, folder):
    """What dciodvfy, and for a structured report dsrdump, call errors."""
    (path := folder / "checked.dcm").write_bytes(data)
    command = [program("dciodvfy", "dicom3tools"), path]
    lines = subprocess.run(command, capture_output=True, errors="replace").stderr.split("\n")
    assert {"ComprehensiveSR", "SCImage", "EncapsulatedPDF"} & set(lines), lines
    errors = [line for line in lines if "Error" in line and not _miscounts(line)]
    if errors == [_SUMMARY] and any(map(_miscounts, lines)):
        errors = []
    if "ComprehensiveSR" in lines:
        dumped = dcmtk("dsrdump", path)
        assert "Imaging Measurement Report" in dumped.stdout
        errors += [line for line in dumped.stderr.splitlines() if line.startswith(("E:", "F:"))]
    return errors


def _miscounts(line):
    """dciodvfy measures a whole value in bytes; PS3.5 6.2 counts characters in each name group."""
    if not (found := _TOO_LONG.search(line)):
        return False
    groups = found["value"].split("=") if found["vr"] == "PN" else [found["value"]]
    # Without the space that pads a value to an even number of bytes.
    return all(len(group.removesuffix(" ")) <= int(found["most"]) for group in groups)


class Hook(ThreadingHTTPServer):
    """Answers with each of `answers` (status, headers and perhaps a body), and then with 200."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Recorder)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.answers = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(self)
        status, headers, *said = self.server.answers.pop(0) if self.server.answers else (200, {})
        body = said[0] if said else self.body  # as servers that quote what they refuse do
        self.send_response(status)
        for name, value in ({"content-length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        """As a FHIR server that knows every patient."""
        [token] = parse_qs(urlsplit(self.path).query)["identifier"]
        system, _, value = token.rpartition("|")
        patient = {"resourceType": "Patient", "id": "1"}
        patient["identifier"] = [{"system": system, "value": value}]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            json.dumps({"resourceType": "Bundle", "entry": [{"resource": patient}]}).encode()
        )

    def log_message(self, *_):
        pass
