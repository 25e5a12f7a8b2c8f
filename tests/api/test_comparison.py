import re

import numpy as np
import pytest
from sqlalchemy import event

from myopolar.domain.caller import OPERATOR
from myopolar.imaging.segments import segments_to_grid
from myopolar.service.core import Service
from myopolar.service.priors import Priors
from myopolar.settings import Settings
from tests.priors import RCA_DEFECT, Patient, compared, lowered
from tests.sites import LAD_DEFECT, NORMAL, REST_ONLY, unique


def test_the_default_is_the_last_earlier_study_by_date_and_not_by_arrival(site):
    patient = Patient(site, birth_date="1950-01-01")
    now = patient.visit("2024-03-01", LAD_DEFECT)
    last, oldest, later = (patient.visit(day) for day in ("2022-03-01", "2019-01-01", "2025-01-01"))
    patient.visit("2023-01-01", who={"birth_date": "1931-01-01"})  # someone else, under the same id
    found = compared(site.admin, now)
    assert (found["prior"]["id"], found["interval_days"], found["changed"]) == (last, 731, True)
    assert found["summary"] == (
        "There is a new defect in the LAD territory at stress. "
        "Perfusion at rest shows no change beyond noise."
    )
    [change] = found["changes"]
    assert change["segments"] == [7, 8, 13, 14, 17]
    assert found["maps"][0]["segments"][6] == pytest.approx(-50, abs=1)
    assert found["prior"]["sss"] == 0 < found["study"]["sss"]
    assert found["cautions"] == found["protocol_differences"] == []
    assert compared(site.admin, now, oldest)["prior"]["id"] == oldest
    assert "later" in compared(site.admin, now, later, 422)["detail"]
    assert "itself" in compared(site.admin, now, now, 422)["detail"]
    assert "no earlier study" in compared(site.admin, oldest, status=404)["detail"]


MILD = lowered([7, 8, 13, 14, 17], 0.75)


@pytest.mark.parametrize(
    ("then", "now", "changes"),
    [
        (LAD_DEFECT, [3 * u for u in LAD_DEFECT], []),
        (NORMAL, [u + (-3, 2, 0)[n % 3] for n, u in enumerate(NORMAL)], []),
        (MILD, LAD_DEFECT, [("worse", ["LAD"])]),
        (LAD_DEFECT, MILD, [("better", ["LAD"])]),
        (LAD_DEFECT, RCA_DEFECT, [("new", ["RCA"]), ("resolved", ["LAD"])]),
        (
            NORMAL,
            lowered([1, 2, 3, 4, 7, 8, 9, 10, 13, 14, 15, 17], 0.5),
            [("new", ["LAD", "RCA"])],
        ),
    ],
)
def test_a_change_is_named_only_beyond_noise(embedded, then, now, changes):
    patient = Patient(embedded)
    patient.visit("2020-01-01", then)
    found = compared(embedded.admin, patient.visit("2024-01-01", now))
    assert [(c["trend"], c["territories"]) for c in found["changes"]] == changes
    assert found["changed"] == bool(changes)


@pytest.mark.parametrize(
    ("esv_ml", "said"), [(45, "EF shows no change"), (60, "fallen from 60% to 40%")]
)
def test_the_ef_is_compared(embedded, esv_ml, said):
    patient = Patient(embedded)
    patient.visit("2020-01-01", edv_ml=100, esv_ml=40)
    assert (
        said
        in compared(embedded.admin, patient.visit("2024-01-01", edv_ml=100, esv_ml=esv_ml))[
            "summary"
        ]
    )


@pytest.mark.parametrize(
    ("other", "by_default", "if_named"),
    [
        ({"age": 50}, 200, 200),
        ({"age": 60}, 404, 422),
        ({"name": "MUELLER^A"}, 200, 200),
        ({"name": "OTHER^B"}, 404, 200),
        ({"issuer": None}, 404, 200),
        ({"issuer": "B"}, 404, 422),
        ({"sex": "M"}, 404, 422),
        ({"id": "another"}, 404, 422),
    ],
)
def test_the_same_patient_is_what_pairing_takes_for_one(embedded, other, by_default, if_named):
    patient = Patient(embedded, name="Müller^A", issuer="A", sex="F")
    prior = patient.visit("2014-01-01", who=other)
    now = patient.visit("2024-01-01", who={"age": 60})
    compared(embedded.admin, now, status=by_default)
    found = compared(embedded.admin, now, prior, if_named)
    if (by_default, if_named) == (404, 200):
        assert "Check that they are one person's" in found["cautions"][0]


@pytest.mark.parametrize("patient_id", [None, "ANONYMOUS", "0000"])
def test_a_placeholder_id_is_nobodys(embedded, patient_id):
    patient = Patient(embedded, id=patient_id)
    prior, now = patient.visit("2020-01-01"), patient.visit("2024-01-01")
    assert "no patient ID" in compared(embedded.admin, now, status=404)["detail"]
    compared(embedded.admin, now, prior, 422)


def test_every_difference_of_protocol_is_told_and_a_synonym_is_none(embedded):
    patient = Patient(embedded)
    usual = {"modality": "SPECT", "tracer": "MIBI", "camera": "One", "position": "supine"}
    patient.visit("2020-01-01", **usual)
    same = patient.visit("2021-01-01", **usual | {"tracer": "Cardiolite", "camera": "ONE"})
    assert compared(embedded.admin, same)["protocol_differences"] == []
    other = {"modality": "PET", "tracer": "Rb-82", "camera": "Two", "position": "prone"}
    maps = [{"phase": "stress", "values": segments_to_grid(np.array(NORMAL)).tolist()}]
    now = patient.visit("2024-01-01", maps=maps, attenuation_corrected=True, **other)
    found = compared(embedded.admin, now)
    assert "differ (modality, tracer, camera, position, correction, form)" in found["summary"]
    assert "Only the earlier study has a rest map" in found["summary"]


def test_like_views_are_compared_where_there_are_any(embedded):
    patient = Patient(embedded)
    patient.visit("2020-01-01", maps=[{"phase": "stress", "segments": RCA_DEFECT}])
    corrected = {"phase": "stress", "segments": NORMAL, "attenuation_corrected": True}
    now = patient.visit("2024-01-01", maps=[corrected, {"phase": "stress", "segments": RCA_DEFECT}])
    found = compared(embedded.admin, now)
    assert (found["changed"], found["protocol_differences"]) == (False, [])


def test_what_cannot_be_compared_is_never_called_unchanged(embedded):
    patient = Patient(embedded)
    mri, rest = patient.mri("2018-01-01"), patient.visit("2020-01-01", **REST_ONLY)
    refused = patient.nondiagnostic("2022-01-01")
    now = patient.visit("2024-01-01", maps=[{"phase": "stress", "segments": NORMAL}])
    for prior, said in (
        (mri, "different things"),
        (rest, "Only this"),
        (refused, "is nondiagnostic"),
    ):
        found = compared(embedded.admin, now, prior)
        assert said in found["summary"]
        assert "no change beyond" not in found["summary"]
        assert found["changed"] is None
    found = compared(embedded.admin, now)
    assert (found["prior"]["id"], "gave no result" in found["cautions"][0]) == (rest, True)
    found = compared(embedded.admin, patient.mri("2025-01-01"))
    assert (found["prior"]["id"], found["changed"]) == (mri, None)
    assert re.match(r"Enhancement was seen in (.*), and is now seen in \1\.", found["summary"])


def test_a_submitter_compares_only_its_own_studies(embedded):
    own, patient_id = embedded.client("submit"), unique()
    mine = Patient(embedded, own, id=patient_id)
    older, now = mine.visit("2019-01-01"), mine.visit("2024-01-01")
    theirs = Patient(embedded, id=patient_id).visit("2020-01-01")
    assert compared(own, now)["prior"]["id"] == older
    compared(own, now, theirs, 404)
    compared(own, theirs, status=404)


def test_priors_are_found_by_an_index(embedded):
    patient = Patient(embedded)
    patient.visit("2020-01-01")
    now, asked = patient.visit("2024-01-01"), []
    service = Service(Settings(**embedded.settings))
    with service.database.read() as connection:
        event.listen(connection.engine, "before_cursor_execute", lambda *a: asked.append(a[2:4]))
    Priors(service).comparison(OPERATOR, now, None, None)
    with service.database.read() as connection:
        steps = [
            step.detail
            for sql, values in [*asked]
            if sql.startswith("SELECT")
            for step in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values)
        ]
    service.database.close()
    assert any("ix_studies_patient_id" in step for step in steps)
    assert [step for step in steps if re.match("SCAN (studies|revisions|audit|finals)", step)] == []


def test_it_cautions_when_a_signature_has_overruled_the_model(embedded):
    patient, signer = Patient(embedded), embedded.client("read", signs_as="Test^One")
    prior, study = patient.visit("2024-01-05"), patient.visit("2026-01-05", RCA_DEFECT)
    for one in (prior, study):
        signer.put(f"/studies/{one}/final", json={"verdict": "abnormal"}).raise_for_status()
    [caution] = compared(embedded.admin, study)["cautions"]
    assert "earlier study was signed as abnormal, where the model says normal" in caution
