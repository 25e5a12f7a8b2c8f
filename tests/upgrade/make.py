"""Have a release store simulated studies, and freeze them with what it answered about them.

From the root of a checkout, with the Python of an install of that release (`myopolar[train,dev]`):

    datefudge 2024-02-01 RELEASE/bin/python -m tests.upgrade.make

This writes `releases/VERSION/stored.tar.xz`, which is then never changed. Debian's `datefudge` puts
the data in the past, so that what was pending is due on any machine's clock.
"""

import json
import lzma
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pynetdicom import AE

from harness import servers
from harness.deployment import PROGRAMS, Deployment
from harness.processes import Process, eventually, free_port, listens
from tests.upgrade import databases, outside, simulated
from tests.upgrade.outside import client, ended, get

KEYS = {"admin": "admin", "sender": "submit", "blinded": "read", "other": "read", "old": "admin"}
ACCOUNTS = {"admin": "admin", "reader": "read", "disabled": "read"}
ABNORMAL = {
    "abnormal": True,
    "stress": {"abnormal": True, "scores": [0, 0, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 3, 2, 0, 0, 2]},
    "rest": {"abnormal": False},
}
ANGIOGRAPHY = {"cad": True, "cad_lad": True, "cad_lcx": False, "cad_rca": False}


class Clinic:
    """Uses a deployment as a site would. Each patient's id says what becomes of their studies."""

    def __init__(self, site, port, frozen):
        self.site, self.port = site, port
        self.inputs, self.bundles = frozen / "inputs", frozen / "bundles"
        self.keys = {n: site.run("keys", "create", n, "--role", role) for n, role in KEYS.items()}
        self.callers = {name: client(site, key) for name, key in self.keys.items()}
        self.admin = self.callers["admin"]
        for name, role in ACCOUNTS.items():
            create = [PROGRAMS / "myopolar", "users", "create", name, "--role", role]
            subprocess.run(create, env=site.env, input=outside.PASSWORD, text=True, check=True)
        site.run("users", "disable", "disabled")
        site.run("keys", "revoke", "old")

    def post(self, status, path="/classify", **request):
        study = self.callers["sender"].post(f"{path}?wait=60", **request).raise_for_status().json()
        assert study["status"] == status, study
        return study

    def post_json(self, name, **headers):
        body = (self.inputs / name).read_bytes()
        return self.post(
            "done", content=body, headers={"Content-Type": "application/json", **headers}
        )

    def post_mri(self, patient):
        files = [("files", (p.name, p.read_bytes())) for p in sorted(self.inputs.glob("mri/*"))]
        metadata = json.dumps({"patient": {"id": patient}})
        return self.post("done", "/classify/mde", files=files, data={"metadata": metadata})

    def post_dicom(self, status, *images):
        files = [("files", (f"IM{n}", simulated.as_file(image))) for n, image in enumerate(images)]
        return self.post(status, files=files)

    def read(self, reader, study, **read):
        self.callers[reader].put(f"/studies/{study['id']}/read", json=read).raise_for_status()

    def volume(self, patient, phase, visit=1):
        return simulated.volume(self.inputs, patient, phase, visit)

    def store(self, *images):
        entity = AE("PACS")
        for image in images:
            entity.add_requested_context(image.SOPClassUID, image.file_meta.TransferSyntaxUID)
        association = entity.associate("127.0.0.1", self.port, ae_title="MYOPOLAR")
        assert [association.send_c_store(image).Status for image in images] == [0] * len(images)
        association.release()

    def studies(self, query=""):
        return get(self.admin, f"/studies?limit=500&{query}")["items"]

    def at_rest(self, patient, *statuses):
        """The patient's studies, newest first, once they have ended like this."""
        found = f"patient={patient}"
        eventually(lambda: [s["status"] for s in self.studies(found)] == [*statuses])
        return self.studies(found)

    def ambiguous(self, patient):
        """A stress study, and two rest studies that it could belong with."""
        for visit, phase in enumerate(("rest", "rest", "stress"), 1):
            self.store(self.volume(patient, phase, visit))
            found = self.at_rest(patient, *["done"] * visit)
        return found

    def settle(self, study, partner):
        self.admin.put(f"/pairs/{study['id']}", json={"partner": partner}).raise_for_status()

    def upload_to_the_starters(self):
        maps = self.post_json("lad-ischaemia.json", **{"Idempotency-Key": "once"})
        self.read("blinded", maps, perfusion=ABNORMAL)
        self.read("blinded", maps, perfusion={"abnormal": False})  # a second thought
        self.read("other", maps, angiography=ANGIOGRAPHY)
        tables = {"stress": "lad-stress.csv", "rest": "lad-rest.npy"}
        files = {phase: (n, (self.inputs / n).read_bytes()) for phase, n in tables.items()}
        patient = {"id": "TABLES", "issuer": "1.2.3", "name": "SIMULÉ^模擬", "sex": "M"}
        metadata = json.dumps({"patient": patient, "origin": "simulated"})
        seen = self.post("done", files=files, data={"metadata": metadata})
        ended(self.admin, seen["id"])
        self.read("admin", seen, perfusion=ABNORMAL, angiography=ANGIOGRAPHY)
        flat = {"maps": [{"phase": "stress", "segments": [50] * 17}], "origin": "simulated"}
        self.post("nondiagnostic", json=flat | {"patient": {"id": "NONDIAGNOSTIC"}})
        self.post_dicom("failed", simulated.undecodable(self.inputs, "UNDECODABLE"))
        self.post_mri("MRI-STARTER")
        study = self.post_dicom("done", *(self.volume("CORRECTED", p) for p in ("stress", "rest")))
        stress = next(m for m in study["report"]["maps"] if m["phase"] == "stress")
        pose = stress["ventricle"]["pose"]
        pose["centre_mm"][0] += 3
        view = {name: stress[name] for name in ("phase", "position", "attenuation_corrected")}
        poses = {"poses": [view | {"pose": pose}]}
        self.admin.post(f"/studies/{study['id']}/revisions", json=poses).raise_for_status()
        self.at_rest("CORRECTED", "done")
        return maps, study

    def send_from_a_pacs(self):
        self.store(self.volume("ONE-UID", "rest"), self.volume("ONE-UID", "stress"))
        self.store(simulated.head_ct(self.inputs, "NOT-CARDIAC"))
        self.store(self.volume("LATE-FILE", "stress"))
        self.at_rest("LATE-FILE", "done")
        self.store(simulated.head_ct(self.inputs, "LATE-FILE"))
        stress, rest, _ = self.ambiguous("SETTLED")
        self.settle(stress, rest["id"])
        self.settle(self.ambiguous("ALONE")[0], None)
        self.ambiguous("WAITING")
        self.at_rest("NOT-CARDIAC", "failed")
        self.store(self.volume("JOINED", "rest"))
        [rest] = self.at_rest("JOINED", "done")
        self.read("blinded", rest, perfusion={"abnormal": False})  # it lapses when the stress comes

    def fill(self, destinations):
        """Returns the ids of the study with an idempotency key and of an erased one."""
        keyed, corrected = self.upload_to_the_starters()
        self.send_from_a_pacs()
        for bundle in ("perfusion", "mri"):
            self.site.run("models", "use", self.bundles / bundle)
        outside.analysed_again(self.admin, [corrected["id"]])
        outside.wait_for_deliveries(self.admin)
        destinations.go_down()
        self.store(self.volume("JOINED", "stress", 2))
        assert self.at_rest("JOINED", "done")[0]["revision"] == 2
        outside.stow(self.callers["sender"], (self.inputs / "stow.dcm").read_bytes())
        self.at_rest("STOW", "done")
        self.post_json("in-scope.json")
        self.post_mri("MRI-SITE")
        # Last, so that the sequences stand beyond the highest ids that are left.
        erased = self.post_json("normal.json")
        self.admin.delete(f"/studies/{erased['id']}").raise_for_status()
        return {"keyed": keyed["id"], "erased": erased["id"]}

    def revisions(self):
        room, found = outside.signed_in(self.site, "admin"), []
        for study in self.studies():
            for number in range(1, study["revision"] + 1):
                answer = self.admin.get(f"/studies/{study['id']}?revision={number}")
                revision = answer.raise_for_status().json()
                report = answer.text.partition(',"report":')[2].removesuffix("}")
                assert json.loads(report) == revision.pop("report")
                forms = outside.documents(self.admin, room, revision)
                ids = {form: document["ids"] for form, document in forms.items()}
                found.append({"study": revision, "report": report, "documents": ids})
        return found

    def records(self):
        """The answers to requests that change nothing, by caller and path."""
        ids = [study["id"] for study in self.studies()]
        lists = ["/studies", "/studies?unread=true", "/studies?search=simulé", "/pairs"]
        paths = {
            "admin": [*lists, "/studies?accession=JOINED-2", *(f"/studies/{i}/reads" for i in ids)],
            "blinded": ["/studies"],
            "sender": ["/studies"],
        }
        return {who: {p: get(self.callers[who], p) for p in paths[who]} for who in paths}


@contextmanager
def listening(site):
    port = free_port()
    command = [PROGRAMS / "myopolar", "listen", "--port", str(port)]
    listener = Process(command, site.folder / "listen.log", lambda: listens(port), site.env).start()
    try:
        yield port
    finally:
        listener.stop()


def make_database(kind, postgres, scratch, frozen):
    settings = databases.settings_of(kind, postgres)
    settings |= {"blind_reads": True, "quiet_s": 1, "dicom_senders": "PACS@127.0.0.1"}
    (folder := frozen / kind).mkdir()
    with outside.destinations() as destinations:
        site = Deployment(scratch / kind, destinations=destinations.setting, **settings)
        with listening(site) as port:
            with site:
                clinic = Clinic(site, port, frozen)
                answers = clinic.fill(destinations)
                answers |= {"keys": clinic.keys, "revisions": clinic.revisions()}
                answers["records"] = clinic.records()
                answers["deliveries"] = get(clinic.admin, "/deliveries?limit=1000")
            clinic.store(clinic.volume("RECEIVING", "stress"))
    answers["audit"] = [json.loads(line) for line in site.run("audit").splitlines()]
    answers["bundles"] = [line.split("\t")[2] for line in site.run("models").splitlines()]
    databases.freeze(site, folder)

    # What the release itself goes on to do with the frozen data.
    with (
        outside.destinations() as destinations,
        Deployment(scratch / kind, destinations=destinations.setting, **settings) as site,
    ):
        admin = client(site, clinic.keys["admin"])
        [receiving] = get(admin, "/studies?patient=RECEIVING")["items"]
        answers["received"] = ended(admin, receiving["id"])
        outside.wait_for_deliveries(admin)
        answers["delivered"] = destinations.ids()
        studies = get(admin, "/studies?limit=500")["items"]
        # A study that holds nothing usable is refused a new analysis.
        usable = [study["id"] for study in studies if study["patient"]["id"] != "NOT-CARDIAC"]
        answers["again"] = outside.analysed_again(admin, usable)
    (folder / "answers.json").write_text(json.dumps(answers))


def classify_with_bundles(site, frozen):
    """Reports by the bundles as folders: within the site's scope, outside it, and of MRI."""
    bundles = {"in-scope.json": "perfusion", "lad-ischaemia.json": "perfusion", "mri": "mri"}
    found = []
    for name, bundle in bundles.items():
        paths = {"input": f"inputs/{name}", "bundle": f"bundles/{bundle}"}
        found.append(paths | {"report": outside.classify(site, frozen, paths)})
    (frozen / "classified.json").write_text(json.dumps(found))


def main():
    with TemporaryDirectory() as temporary, servers.postgres() as postgres:
        scratch, frozen = Path(temporary), Path(temporary, "frozen")
        commands = Deployment(scratch / "commands")
        version = commands.run("--version").split()[-1]
        archive = Path(__file__).parent / "releases" / version / "stored.tar.xz"
        if archive.exists():
            raise SystemExit(f"{archive} exists, and what a release stored is never made again.")
        simulated.write_inputs(frozen / "inputs")
        simulated.write_bundles(frozen / "inputs", scratch, frozen / "bundles")
        classify_with_bundles(commands, frozen)
        for kind in ("sqlite", "postgresql"):
            make_database(kind, postgres, scratch, frozen)
        archive.parent.mkdir(parents=True, exist_ok=True)
        # The dictionary spans the archive, so the many copies of each file cost next to nothing.
        filters = [{"id": lzma.FILTER_LZMA2, "preset": 9, "dict_size": 2**27}]
        with (
            lzma.open(archive, "wb", filters=filters) as packed,
            tarfile.open(fileobj=packed, mode="w") as tar,
        ):
            tar.add(frozen, ".")


if __name__ == "__main__":
    main()
