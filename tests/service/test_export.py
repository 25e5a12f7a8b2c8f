"""The cohort that the service's reads make."""

import io
import json

import numpy as np
import pytest

from myopolar.cohorts.reader import read_cohort
from myopolar.domain.caller import OPERATOR
from myopolar.domain.read import Read
from myopolar.domain.report import Finding
from myopolar.service.export import EXPORTED, UNBLINDED, export_cohort
from tests.exchange.desk import open_desk, sample_report, volume
from tests.inference.hearts import analyser
from tests.sites import NORMAL, SAMPLES, request_of, unique


@pytest.fixture
def export(site, tmp_path):
    """The studies with one tracer, which marks a test's own on a shared service."""

    def run(tracer, **options):
        path = tmp_path / f"{len([*tmp_path.iterdir()])}.csv"
        counts = export_cohort(site.database, OPERATOR, path, **options)
        studies = read_cohort(path)
        assert counts[EXPORTED] == len(studies)
        return [s for s in studies if s.rows[0].acquisition.tracer == tracer], counts

    return run


def post(site, tracer, **fields):
    body = request_of(**fields)
    for entry in body["maps"]:
        entry |= {"tracer": tracer, "camera": "Maker CZT 2"}
    return f"/studies/{site.analysed(body)['id']}"


def test_the_export_names_no_one_and_keeps_a_patient_together(site, export, tmp_path):
    tracer, reader = unique(), site.client("read", "SECRET-READER")
    patient = {"id": f"SECRET-{unique()}", "issuer": "SECRET", "name": "SECRET^NAME", "sex": "F"}
    patient |= {"birth_date": "1931-07-19", "age": 95.25}
    details = {"accession": "SECRET-7", "study_uid": "1.2.840.99991", "study_date": "2026-11-23"}
    paths = [post(site, tracer, patient=patient, **details) for _ in range(2)]
    paths.append(post(site, tracer, origin="simulated"))
    files = [("files", (f"SECRET{p.name}", p.read_bytes())) for p in (SAMPLES / "dicom").iterdir()]
    fitted = site.analysed(files=files, data={"metadata": json.dumps({"tracer": tracer})})
    paths.append(f"/studies/{fitted['id']}")
    for path in paths:
        reader.put(f"{path}/read", json={"perfusion": {"abnormal": True}}).raise_for_status()

    studies, _ = export(tracer)
    written = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    secrets = ["SECRET", "PHANTOM", "SIMULATED-1", "1931-07", "2026-", "1.2.840", fitted["id"]]
    assert not [secret for secret in secrets if secret.encode() in written]
    assert np.load(io.BytesIO((tmp_path / "0-maps.npy").read_bytes())).shape[1:] == (23, 20)
    people = [study for study in studies if study.origin == "patient"]
    assert (len(studies), len(people), len({study.patient for study in studies})) == (4, 2, 3)
    assert people[0].patient == people[1].patient
    assert (people[0].identity.patient.sex, people[0].identity.patient.age) == ("F", 90)
    assert people[0].load().maps[1].segments == pytest.approx(np.divide(NORMAL, 0.89), abs=0.051)
    assert sorted(study.load().maps[0].form for study in studies) == [*["segments"] * 3, "volume"]
    assert {m.acquisition.camera for m in people[0].load().maps} == {"Maker CZT 2"}
    assert not {s.patient for s in studies} & {s.patient for s in export(tracer)[0]}


def test_by_default_only_blinded_reads_are_exported(site, export):
    tracer, reader = unique(), site.client("read")
    swayed, seen, examined = (post(site, tracer) for _ in range(3))
    stress = {"abnormal": True, "scores": [0] * 15 + [1, 2]}
    reader.put(f"{swayed}/read", json={"perfusion": {"abnormal": True, "stress": stress}})
    for path in (swayed, seen, examined):
        reader.get(path)
        reader.put(f"{path}/read", json={"perfusion": {"abnormal": False}}).raise_for_status()
    reader.put(f"{examined}/read", json={"angiography": {"cad": True}}).raise_for_status()

    def labels(studies):
        return sorted(str((r.study.study_abnormal, r.study.cad)) for s in studies for r in s.reads)

    studies, counts = export(tracer)
    assert labels(studies) == ["(None, True)", "(True, None)"]
    assert counts[UNBLINDED] >= 1
    marked = {said.abnormal_segments for s in studies for _, said in s.reads[0].maps}
    assert marked == {frozenset({16, 17}), None}
    assert labels(export(tracer, unblinded=True)[0]) == [*["(False, None)"] * 2, "(False, True)"]


@pytest.mark.parametrize("code", ["extracardiac-activity", "raised-tid"])
def test_a_study_whose_images_were_in_doubt_is_not_normal_in_the_cohort(tmp_path, code):
    clean = sample_report("normal")
    finding = Finding(code=code, message="Check the slices.")
    doubted = clean.model_copy(update={"quality": [finding], "verdict": "equivocal"})
    with open_desk(tmp_path) as desk:
        for number, report in enumerate((clean, doubted)):
            study_id = desk.done(
                volume("Stress", f"1.2.{number}", PatientID=f"P{number}"), report=report
            )
            desk.service.reads.record(OPERATOR, study_id, Read(perfusion={"abnormal": False}))
        export_cohort(desk.database, OPERATOR, tmp_path / "c.csv", unblinded=True)
    ended = analyser().analyse([study.load() for study in read_cohort(tmp_path / "c.csv")])
    assert sorted(one.report.verdict for one in ended) == ["equivocal", "normal"]
