"""However a PACS spaces and orders its sending, the studies are those of its final images."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from itertools import count

import pydicom
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from sqlalchemy import select

from myopolar.domain.caller import OPERATOR
from myopolar.store import tables
from tests.exchange.desk import open_desk, volume
from tests.intake.exports import compressed, encoded

PATIENTS = st.sampled_from(["P1", "P1", "P1", "P2"])
# Two visits on one day, one within the pairing window, one long before, and one with no date.
DAYS = ["20260105", "20260105", "20260109", "20230105", ""]
PHASES = st.sampled_from(["Stress", "Rest"])
WHICH = st.integers(0, 20)


@dataclass(frozen=True)
class Image:
    patient: str
    visit: int
    label: str
    acquisition: int
    pixels: int
    uid: int
    series: int

    @property
    def name(self):
        return f"1.3.{1000 - self.uid}.dcm"

    @cached_property
    def file(self):
        return encoded(
            volume(
                self.label,
                f"1.2.{self.visit}",
                pixels=f"pixels {self.pixels}",
                PatientID=self.patient,
                StudyDate=DAYS[self.visit % len(DAYS)],
                AccessionNumber=f"A{self.visit}",
                AcquisitionTime=f"10{self.acquisition:02}",
                SOPInstanceUID=self.name.removesuffix(".dcm"),
                SeriesInstanceUID=f"1.4.{self.series}",
            )
        )


def outcome(desk):
    """Each current study with what it was made from, and what is left to a person."""
    desk.finish()
    current = [study for study in desk.listed() if study.status != "withdrawn"]
    assert {study.status for study in current} <= {"done"}
    made = [
        (s.identity_json, [(file.name, file.data) for file in desk.files(s)], used)
        for s, used in zip(current, desk.used(), strict=True)
    ]
    found = {
        (accession, study.identity_json)
        for accession in (f"A{visit}" for visit in range(2 * len(DAYS)))
        for study in desk.listed(accession=accession, status="done")
    }
    asked = {
        (half.patient.id, half.study_uid)
        for pair in desk.pairing.ambiguous(OPERATOR)
        for half in (pair.study, *pair.candidates, *pair.rivals)
    }
    return sorted(made, key=lambda study: study[:2]), found, asked


class Pacs(RuleBasedStateMachine):
    def __init__(self, folders, server):
        super().__init__()
        self.folders, self.stack = folders, ExitStack()
        self.desk = self.stack.enter_context(open_desk(folders.mktemp("sent"), server))
        self.images, self.erased_pixels, self.numbers = [], set(), count(1)
        self.stale = []

    def send_again(self, which, **changes):
        image = self.images.pop(which % len(self.images))
        self.stale += [image] * ("uid" in changes)
        self.images.append(image := replace(image, **changes))
        self.desk.send(image.file)

    def new_uids(self, how):
        return {name: next(self.numbers) for name in ("uid", "series")[:how]}

    @rule(patient=PATIENTS, visit=st.integers(0, len(DAYS) - 1), phase=PHASES)
    def acquire(self, patient, visit, phase):
        visit += len(DAYS) * (patient == "P2")
        self.images.append(image := Image(patient, visit, phase, *[next(self.numbers)] * 4))
        self.desk.send(image.file)

    @precondition(lambda self: self.images)
    @rule(which=WHICH)
    def correct_the_pixels(self, which):
        self.send_again(which, pixels=next(self.numbers))

    @precondition(lambda self: self.images)
    @rule(which=WHICH, phase=PHASES, how=st.integers(0, 2))
    def relabel(self, which, phase, how):
        other = phase != self.images[which % len(self.images)].label
        self.send_again(which, label=phase, **self.new_uids(how * other))

    @precondition(lambda self: self.images)
    @rule(which=WHICH, patient=PATIENTS, how=st.integers(0, 2))
    def move_to_a_patient(self, which, patient, how):
        other = patient != self.images[which % len(self.images)].patient
        self.send_again(which, patient=patient, **self.new_uids(how * other))

    @precondition(lambda self: self.images)
    @rule(which=WHICH, compress=st.booleans())
    def forward_again(self, which, compress):
        """As an archive sends what it holds, which includes what was replaced under a new UID."""
        held = [*self.images, *self.stale]
        dataset = pydicom.dcmread(BytesIO(held[which % len(held)].file), force=True)
        dataset.RetrieveAETitle = "PACS"
        self.desk.send(compressed(dataset, pydicom.uid.RLELossless) if compress else dataset)

    @rule()
    def pause(self):
        self.desk.finish()

    @precondition(lambda self: self.images)
    @rule(which=WHICH)
    def erase(self, which):
        """An operator erases what the worklist shows, once it has stopped arriving."""
        self.desk.finish()
        shown = self.desk.listed()
        study = shown[which % len(shown)]
        names = {file.name for file in self.desk.files(study)} if study.status == "done" else set()
        self.desk.service.studies.erase(OPERATOR, study.id)
        self.erased_pixels |= {image.pixels for image in self.images if image.name in names}
        self.images = [image for image in self.images if image.name not in names]
        self.stale = []  # what has been erased would be new again

    def teardown(self):
        with self.stack, open_desk(self.folders.mktemp("at-once")) as at_once:
            for image in sorted(self.images, key=lambda image: image.name):
                at_once.send(image.file)
            assert outcome(self.desk) == outcome(at_once)
            with self.desk.database.read() as connection:
                kept = b"".join(connection.scalars(select(tables.uploads.c.data)))
            assert all(image.file in kept for image in self.images)
            for pixels in self.erased_pixels:
                assert volume("", pixels=f"pixels {pixels}").PixelData not in kept


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_any_order_and_spacing_gives_the_studies_of_the_final_images(
    kind, request, tmp_path_factory
):
    server = request.getfixturevalue("postgres") if kind == "postgresql" else None
    run_state_machine_as_test(
        lambda: Pacs(tmp_path_factory, server),
        settings=settings(max_examples=8 if server else 25, stateful_step_count=20),
    )
