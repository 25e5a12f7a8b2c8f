"""Clients and destinations that meet a deployment only from outside, whichever release it is."""

import html
import io
import json
import re
from contextlib import contextmanager

import httpx
import pydicom
import pypdfium2
from pynetdicom import AE, AllStoragePresentationContexts, evt

from harness.processes import eventually
from tests.exchange.peers import Hook

PASSWORD = "the words of a simulated account"


def client(site, key=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(
        base_url=site.url, headers=headers, timeout=90, trust_env=False, verify=False
    )


def get(api, path):
    return api.get(path).raise_for_status().json()


def ended(api, study_id):
    return get(api, f"/studies/{study_id}?wait=60")


def analysed_again(api, study_ids):
    for study_id in study_ids:
        api.post(f"/studies/{study_id}/revisions").raise_for_status()
    return {study_id: ended(api, study_id) for study_id in study_ids}


def wait_for_deliveries(api):
    eventually(lambda: not get(api, "/deliveries?status=pending"))


def classify(site, folder, paths):
    """The report of `myopolar classify`, with an input and a bundle that lie under `folder`."""
    arguments = folder / paths["input"], "--bundle", folder / paths["bundle"]
    return json.loads(site.run("classify", *arguments, "--json"))


def stow(api, file):
    body = b"--part\r\nContent-Type: application/dicom\r\n\r\n" + file + b"\r\n--part--\r\n"
    kind = 'multipart/related; type="application/dicom"; boundary=part'
    api.post("/dicomweb/studies", content=body, headers={"Content-Type": kind}).raise_for_status()


def signed_in(site, name):
    """A client of the reading room, or None if it turns this account away."""
    room = client(site)
    [csrf] = re.findall(r'name="csrf" value="([^"]+)"', room.get("/room/sign-in").text)
    answer = room.post("/room/sign-in", data={"csrf": csrf, "name": name, "password": PASSWORD})
    assert answer.is_redirect or answer.status_code == 403, answer.text
    return room if answer.is_redirect else None


def documents(api, room, study):
    """The text and the ids of each form that this revision has."""
    path, query = f"/studies/{study['id']}", f"?revision={study['revision']}"
    page = room.get(f"/room{path}{query}").raise_for_status().text
    found = {"page": {"text": html.unescape(re.sub(r"<[^>]+>", " ", page)), "ids": []}}
    for form, read in (("pdf", _pdf), ("dcm", _structured_report), ("fhir", _fhir)):
        if (answer := api.get(f"{path}/report.{form}{query}")).status_code != 409:
            found[form] = read(answer.raise_for_status().content)
    return found


def _pdf(data):
    pages = pypdfium2.PdfDocument(data)
    return {"text": " ".join(page.get_textpage().get_text_range() for page in pages), "ids": []}


def _structured_report(data):
    dataset = pydicom.dcmread(io.BytesIO(data))
    texts = [element.value for element in dataset.iterall() if element.keyword == "TextValue"]
    referred = [e.value for e in dataset.iterall() if e.keyword == "ReferencedSOPInstanceUID"]
    return {"text": " ".join(texts), "ids": [_filed_under(dataset), *referred]}


def _fhir(data):
    entries = json.loads(data)["entry"]
    text = " ".join(entry["resource"].get("conclusion", "") for entry in entries)
    return {"text": text, "ids": [entry["request"]["url"] for entry in entries]}


def _filed_under(dataset):
    return f"{dataset.StudyInstanceUID}/{dataset.SeriesInstanceUID}/{dataset.SOPInstanceUID}"


class Destinations:
    """A PACS, a FHIR server and a webhook on loopback."""

    def __init__(self, ehr, hook):
        self._ehr, self._hook, self._instances, self._down = ehr, hook, [], False
        entity = AE("PACS")
        entity.supported_contexts = AllStoragePresentationContexts
        handlers = [(evt.EVT_C_STORE, self._store)]
        self.pacs = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
        pacs = f"dicom://PACS@127.0.0.1:{self.pacs.server_address[1]}"
        self.setting = json.dumps(
            {
                "pacs": {"kind": "dicom", "url": pacs, "research": True},
                "ehr": {"kind": "fhir", "url": ehr.url, "research": True},
                "hook": {"kind": "webhook", "url": hook.url, "research": True, "secret": "s" * 32},
                "clinic": {"kind": "dicom", "url": pacs},
            }
        )

    def go_down(self):
        self._down = True
        for server in (self._ehr, self._hook):
            server.answers += [(503, {})] * 10_000

    def ids(self):
        """What each has been sent, by the ids under which it would file that."""
        urls = {url for request in self._ehr.requests for url in _fhir(request.body)["ids"]}
        return {
            "pacs": sorted(set(self._instances)),
            "ehr": sorted(url for url in urls if url.startswith("DiagnosticReport/")),
            "hook": sorted({request.headers["webhook-id"] for request in self._hook.requests}),
        }

    def _store(self, event):
        self._instances.append(_filed_under(event.dataset))
        return 0xA700 if self._down else 0


@contextmanager
def destinations():
    with Hook() as ehr, Hook() as hook:
        found = Destinations(ehr, hook)
        try:
            yield found
        finally:
            found.pacs.shutdown()
