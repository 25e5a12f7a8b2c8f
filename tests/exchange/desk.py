"""A service in this process whose chores run only when a test says so."""

import time
import zlib
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
from pydicom import uid

from harness.servers import new_database
from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.outcome import CLOSED, Result
from myopolar.domain.stored import StudyFilter
from myopolar.domain.submission import Submission
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.pipeline import Pipeline, inspect
from myopolar.jobs.assembly.reconciling import assemble_next
from myopolar.service.core import Service
from myopolar.service.pairing import Pairing
from myopolar.service.receiving import check_instance, receive
from myopolar.settings import Settings
from myopolar.store import deliveries, queue, studies
from myopolar.store.bundles import install_starters
from tests.databases import migrated
from tests.intake.exports import COUNTS, encoded, image, spect
from tests.sites import NEVER_OLD, SAMPLES

PACS = Caller("key:pacs", "submit")
QUIET_S = 0.001


def volume(phase, study_uid="1.2.3", pixels=None, counts=None, **attributes):
    """Each has pixels of its own, unless it is given `counts`, or a name for its `pixels`."""
    seed = zlib.crc32(repr(pixels or (phase, study_uid, attributes)).encode())
    counts = np.random.default_rng(seed).permuted(COUNTS) if counts is None else counts
    attributes = {"StudyDate": "20260105", "StudyInstanceUID": study_uid} | attributes
    return spect(phase, counts, **attributes)


def ct(**attributes):
    return image(uid.CTImageStorage, COUNTS[0], Modality="CT", **attributes)


@cache
def pipeline():
    return Pipeline(Bundle.read(STARTERS["perfusion"]), "cpu")


@cache
def sample_report(name="lad-ischaemia"):
    return pipeline().run([Submission((SAMPLES / f"{name}.json").read_bytes())])[0].report


class Work(NamedTuple):
    study_id: str
    revision: int
    submission: Submission


class Desk:
    def __init__(self, service):
        self.service, self.database = service, service.database
        self.pairing = Pairing(service)

    def send(self, *datasets, caller=PACS):
        """Returns the id of the last one's study."""
        files = [*map(encoded, datasets)]
        return [receive(self.service, caller, check_instance(f)) for f in files][-1]

    def close(self):
        time.sleep(2 * QUIET_S)
        while assemble_next(self.service.settings, self.database):
            time.sleep(2 * QUIET_S)

    def finish(self, status="done", report=None):
        """Close what has gathered, and end it as a worker would. Returns the workers' jobs."""
        self.close()
        report = report or (sample_report() if status == "done" else None)
        stored = report and report.model_dump_json().encode()
        reason, verdict = (None, report.verdict) if report else ("A reason.", None)
        result = Result(status, reason, bool(report) or None, stored, None, verdict)
        jobs = []
        with self.database.write() as connection:
            while (claim := queue.claim(connection, True, 60)).jobs:
                queue.save(connection, claim, [result])
                [job], [submission] = claim.jobs, queue.submissions(self.database, claim)
                jobs.append(Work(job.study_id, job.revision, submission))
        return jobs

    def done(self, *datasets, caller=PACS, **ending):
        study_id = self.send(*datasets, caller=caller)
        self.finish(**ending)
        return study_id

    def listed(self, **wanted):
        """Oldest first."""
        return self.service.studies.page(OPERATOR, StudyFilter(**wanted)).items[::-1]

    def files(self, study):
        """Those of a revision, or those that wait for one."""
        with self.database.read() as connection:
            return studies.uploads_of(connection, study.id, study.revision)

    def states(self):
        """Each study's latest revision, status and number of files."""
        return [(s.revision, s.status, len(self.files(s))) for s in self.listed()]

    def used(self):
        """Each study's patient, and the phase of each instance that its analysis uses."""
        found = []
        for study in self.listed():
            if study.status not in CLOSED:
                used = inspect(Submission(uploads=self.files(study), assembled=True)).used_files
                phases = {name.removesuffix(".dcm"): phase for name, phase in used.items()}
                found.append((study.identity.patient.id, phases))
        return found

    def deliveries(self):
        with self.database.read() as connection:
            return deliveries.page(connection, deliveries.DeliveryFilter())[::-1]


_one_database = cache(new_database)  # emptied for each test, which is far quicker than a new one


@contextmanager
def open_desk(folder, postgres=None, **settings):
    url = _one_database(postgres) if postgres else migrated(folder)
    usual = {"quiet_s": QUIET_S, "old_after_days": NEVER_OLD}
    service = Service(Settings(data_dir=folder, database_url=url, **usual | settings))
    install_starters(service.database)
    with service.database.write() as connection:
        if postgres:
            for table in ("studies", "drift_totals", "drift_marks", "shared_settings"):
                connection.exec_driver_sql(f"DELETE FROM {table}")
        deliveries.set_destinations(connection, service.settings.destinations.keys())
    try:
        yield Desk(service)
    finally:
        service.database.close()
