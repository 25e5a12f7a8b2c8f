"""A patient who comes again and again."""

import json

from tests.sites import NORMAL, SAMPLES, request_of, unique


def lowered(segments, share):
    return [u * (share if n in segments else 1) for n, u in enumerate(NORMAL, 1)]


RCA_DEFECT = lowered([3, 4, 9, 10, 15], 0.55)


def compared(client, study, prior=None, status=200):
    response = client.get(f"/studies/{study}/comparison", params={"with": prior} if prior else {})
    assert response.status_code == status, response.text
    return response.json()


class Patient:
    """Each method makes a study on a date, and returns its id."""

    def __init__(self, site, client=None, **particulars):
        self.site, self.client = site, client or site.admin
        self.particulars = {"id": unique()} | particulars

    def _identity(self, day, who=None):
        return {"patient": self.particulars | (who or {}), "study_date": day, "origin": "simulated"}

    def visit(self, day, stress=NORMAL, who=None, **fields):
        body = request_of(stress) | self._identity(day, who) | fields
        return self.site.analysed(body, self.client)["id"]

    def upload(self, day, paths, route="/classify", **fields):
        files = [("files", (path.name, path.read_bytes())) for path in paths]
        data = {"metadata": json.dumps(self._identity(day) | fields)}
        return self.client.post(f"{route}?wait=60", files=files, data=data).json()["id"]

    def mri(self, day):
        return self.upload(day, sorted((SAMPLES / "mri").glob("*.dcm")), "/classify/mde")

    def nondiagnostic(self, day):
        pose = {"centre_mm": [900, 0, 0], "axis": [1, 0, 0], "base_mm": 30}
        return self.upload(day, [SAMPLES / "dicom" / "stress.dcm"], pose=pose)
