"""What the tests of the two ways into a chart share."""

from myopolar.domain.caller import OPERATOR
from myopolar.service.deliveries import retry
from tests.exchange.evidence import PARTS, fitted
from tests.exchange.test_delivery import work
from tests.intake.exports import item

OID = "2.999.7"  # the arc that is kept for examples
QUALIFIED = {
    "IssuerOfPatientID": "GENERAL",
    "IssuerOfPatientIDQualifiersSequence": [
        item(UniversalEntityID=OID, UniversalEntityIDType="ISO")
    ],
}


def site_report():
    return fitted(*PARTS)


def reanalysed(desk, study_id):
    desk.service.submissions.reanalyse(OPERATOR, study_id)
    desk.finish(report=site_report())


def again(desk, number=0):
    """Retry one delivery. Returns every delivery's status."""
    retry(desk.service, OPERATOR, desk.deliveries()[number].id)
    return work(desk)
