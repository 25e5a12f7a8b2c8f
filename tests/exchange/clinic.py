"""Studies of past days, and a service that delivers to a clinical PACS and to a trial."""

from contextlib import contextmanager
from datetime import timedelta

from harness.processes import free_port
from myopolar.domain.caller import Caller
from myopolar.domain.final import Signing
from myopolar.jobs.delivery.attempts import deliver_next
from myopolar.store.columns import now
from tests.exchange.desk import open_desk, volume

SIGNER = Caller("key:signer", "read", "SIMULATED^SIGNER")
SIGNING = Signing(verdict="abnormal", impression="Ischaemia.")


def ago(days):
    return f"{now() - timedelta(days):%Y%m%d}"


def study(number, days_ago=400, phases=("Stress", "Rest"), **attributes):
    own = {"PatientID": f"P{number}", "StudyDate": ago(days_ago)} | attributes
    return [volume(phase, f"1.2.{number}", **own) for phase in phases]


def delivered(desk, name="pacs"):
    while deliver_next(desk.service.settings, desk.database, name):
        pass
    return [delivery for delivery in desk.deliveries() if delivery.destination == name]


@contextmanager
def open_clinic(folder, hook, postgres=None):
    """Its PACS is not there, so that any try to send shows as `pending`."""
    destinations = {
        "pacs": {"kind": "dicom", "url": f"dicom://PACS@127.0.0.1:{free_port()}"},
        "trial": {"kind": "webhook", "url": hook.url, "secret": "s" * 32, "research": True},
    }
    with open_desk(folder, postgres, destinations=destinations, old_after_days=30) as desk:
        yield desk
