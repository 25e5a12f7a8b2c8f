"""An opinion on an old study goes to no clinical destination."""

import asyncio
import json
from datetime import timedelta

import pytest

from myopolar.domain.caller import OPERATOR
from myopolar.domain.submission import Submission
from myopolar.store.columns import now
from myopolar.store.tables import metadata, revisions
from tests.exchange.clinic import SIGNER, SIGNING, ago, delivered, open_clinic, study
from tests.exchange.desk import sample_report
from tests.exchange.evidence import PARTS, fitted
from tests.exchange.peers import Hook
from tests.sites import request_of


@pytest.fixture
def desk(tmp_path):
    with Hook() as hook, open_clinic(tmp_path, hook) as desk:
        yield desk


@pytest.mark.parametrize(
    ("study_date", "acquired", "old"),
    [(31, None, True), (30, None, False), (0, 400, True), (400, 0, True), (None, None, False)],
)
def test_an_old_study_reaches_the_clinic_only_signed(desk, study_date, acquired, old):
    days = {"StudyDate": study_date, "AcquisitionDate": acquired}
    datasets = study(1, **{name: None if n is None else ago(n) for name, n in days.items()})
    report = fitted(*PARTS).model_dump()
    report["series"] = [
        {"name": "", "used": True, "reason": "", "series_uid": d.SeriesInstanceUID}
        for d in datasets
    ]
    study_id = desk.done(*datasets, report=sample_report().model_validate(report))
    [opinion] = delivered(desk)
    assert (opinion.status, "old study" in opinion.detail) == (["pending", "withheld"][old], old)
    if study_date == 31:
        assert delivered(desk, "trial")[0].status == "sent"
        desk.service.finals.sign(SIGNER, study_id, SIGNING)
        assert "does not answer" in delivered(desk)[-1].detail


def test_a_study_with_no_date_grows_old_from_the_day_that_it_came(desk):
    body = Submission(json.dumps(request_of(patient={"id": "P1"})).encode())
    asyncio.run(desk.service.submissions.submit(OPERATOR, body))
    with desk.database.write() as connection:
        connection.execute(
            metadata.tables["studies"].update(), {"created_at": now() - timedelta(31)}
        )
        connection.execute(revisions.update(), {"alone": True})
    desk.finish()
    [opinion] = delivered(desk)
    assert opinion.status == "withheld"
    assert "old study" in opinion.detail
    assert "rests on simulation" in opinion.detail
