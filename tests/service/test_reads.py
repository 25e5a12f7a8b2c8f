import json

import pytest

from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.read import Read
from myopolar.domain.stored import StudyFilter
from myopolar.service.cases import site_cases
from myopolar.service.performance import site_performance
from myopolar.store import tables
from tests.exchange.desk import ct, open_desk, volume

READER = Caller("user:reader", "read")
NORMAL = Read.model_validate({"perfusion": {"abnormal": False}})


@pytest.fixture(params=["sqlite", "postgresql"])
def desk(request, tmp_path):
    server = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    with open_desk(tmp_path, server, blind_reads=True) as opened:
        yield opened


def counts_as_read(desk, study_id):
    """What the worklist, blinding, the performance page and the export each hold."""
    service = desk.service
    with desk.database.read() as connection:
        labels = [case.reads(unblinded=True) for case in site_cases(connection)]
    return {
        not service.studies.page(OPERATOR, StudyFilter(unread=True)).items,
        not service.studies.fetch(READER, study_id).opinion_hidden,
        any(map(site_performance(service, READER).comparisons.get, ("blinded", "unblinded"))),
        any(labels),
    }


def test_a_read_of_rest_alone_lapses_when_the_stress_arrives(desk):
    study_id = desk.done(volume("Rest"))
    angiography = Read.model_validate({"angiography": {"cad": True}})
    desk.service.reads.record(READER, study_id, angiography)
    desk.service.reads.record(READER, study_id, NORMAL)
    desk.send(ct(StudyInstanceUID="1.2.3", PatientID="P1"))
    desk.service.submissions.reanalyse(OPERATOR, study_id)
    desk.finish()
    assert counts_as_read(desk, study_id) == {True}

    desk.done(volume("Stress", "1.2.4"))
    assert counts_as_read(desk, study_id) == {False}
    with desk.database.read() as connection:
        assert next(site_cases(connection)).angiography.cad

    desk.service.reads.record(READER, study_id, NORMAL)
    assert counts_as_read(desk, study_id) == {True}


def test_a_read_that_release_0_1_0_stored_against_its_scores_still_opens_and_counts(desk):
    study_id = desk.done(volume("Stress"))
    desk.service.reads.record(READER, study_id, NORMAL)
    stored = {"abnormal": False, "stress": {"abnormal": False, "scores": [3] * 17}, "rest": None}
    with desk.database.write() as connection:
        connection.execute(tables.reads.update().values(perfusion=json.dumps(stored)))
    [read] = desk.service.reads.of_study(READER, study_id)
    assert read.model_dump()["perfusion"] == stored
    assert counts_as_read(desk, study_id) == {True}


def test_an_opinion_seen_on_one_half_counts_as_seen_on_the_pair(desk):
    rest, _ = (desk.done(volume("Rest", uid)) for uid in ("1.2.1", "1.2.2"))
    stress = desk.done(volume("Stress"))
    assert not desk.service.reads.record(READER, stress, NORMAL).opinion_shown
    assert desk.service.studies.fetch(READER, stress).report
    desk.pairing.settle(READER, stress, rest)
    desk.finish()
    assert desk.service.reads.record(READER, rest, NORMAL).opinion_shown
