"""Whether a study needs a new revision, now that it has these images, and what that holds."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Final

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.outcome import Closing
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.submission import Submission
from myopolar.inference.pipeline import inspect
from myopolar.intake.assembly import Images, Visit
from myopolar.intake.identity import combine
from myopolar.intake.request import ViewPose, parse_request, with_poses
from myopolar.store import images, search, studies
from myopolar.store.database import Database
from myopolar.store.images import Held
from myopolar.store.incoming_studies import IncomingStudy
from myopolar.store.studies import Draft

NO_HEART: Final = "None of its images is a nuclear image of the heart."
_TAKEN_BACK = "Its images were sent again as those of another patient, study or organ."


@dataclass(frozen=True, slots=True)
class NewRevision:
    """Revisions with one fingerprint would say the same, so only the first is made."""

    draft: Draft
    fingerprint: str
    other_images: bool  # a read of the revision before is no read of this one
    other_accession: str | None = None


class Reviser:
    """Plans revisions for one patient's studies, and stores none."""

    def __init__(self, database: Database, instances: Images) -> None:
        self._database = database
        self._instances = instances

    def of_pair(self, halves: Sequence[tuple[IncomingStudy, Visit]]) -> NewRevision | None:
        """For the first half's study. Raises intake's refusal of the two together."""
        study = halves[0][0]
        numbers = {number for _, visit in halves for number in visit.images}
        before = self._held(study)
        if study.fingerprint is not None and numbers == before.keys():
            return None
        with self._database.read() as connection:
            files = images.files(connection, numbers)
        found = inspect(Submission(uploads=files, assembled=True))
        held = {file.arrival: found.used_files.get(file.name) for file in files}

        poses = [pose for own, _ in reversed(halves) for pose in self._lasting_poses(own, held)]
        submission = with_poses(Submission(), poses) if poses else Submission()
        accessions = {self._instances[n].identity.accession for n in numbers if held[n]}
        return _if_new(
            study,
            Draft(submission, found.identity, alone=True, images=held),
            [
                sorted(number for number in held if held[number]),
                *(f.message for f in found.findings),
            ],
            other_images=self._shown(held) != self._shown(before),
            other_accession=min(
                filter(None, accessions - {found.identity.accession}), default=None
            ),
        )

    def of_lone(self, study: IncomingStudy, visit: Visit | None) -> NewRevision | None:
        """A visit that intake refuses is queued too, so that it ends as any other failure does."""
        cardiac = [n for n, image in visit.images.items() if image.role != "other"] if visit else []
        if not (visit and cardiac):
            before = filter(None, map(self._instances.get, self._held(study)))
            if study.status == "withdrawn" or any(image.role != "other" for image in before):
                return _closed(study, "withdrawn", _TAKEN_BACK, self._identity(study))
            return _closed(
                study, "ignored", NO_HEART if visit else _TAKEN_BACK, self._identity(study)
            )
        with suppress(RefusedError, TooLargeError):
            return self.of_pair([(study, visit)])
        draft = Draft(Submission(), _identity_of(visit), True, images=dict.fromkeys(visit.images))
        return _if_new(study, draft, cardiac, other_images=True)

    def of_half(self, study: IncomingStudy, visit: Visit, whole_id: str) -> NewRevision | None:
        """For the study whose images another study now reports on."""
        if study.paired_into == whole_id and study.fingerprint is not None:
            return None
        reason = f"It is one half of the study {whole_id}, which has the report."
        return _closed(study, "paired", reason, _identity_of(visit))

    def _held(self, study: IncomingStudy) -> Held:
        with self._database.read() as connection:
            return images.held_by(connection, study.id, study.revision)

    def _identity(self, study: IncomingStudy) -> StudyIdentity:
        with self._database.read() as connection:
            latest = search.one(connection, study.id)
        return latest.identity if latest else StudyIdentity()

    def _shown(self, held: Held, phases: Collection[Phase] = ("stress", "rest")) -> set[object]:
        """What a reader sees of the images, which a corrected name does not change."""
        return {
            (phase, image.pixels, image.geometry, image.conditions)
            for number, phase in held.items()
            if phase in phases and (image := self._instances.get(number))
        }

    def _lasting_poses(self, study: IncomingStudy, held: Held) -> list[ViewPose]:
        """A corrected fit belongs to one volume, so it lapses when its phase gets another."""
        with self._database.read() as connection:
            request = studies.request_of(connection, study.id, study.revision)
        before = self._held(study)
        return [
            pose
            for pose in parse_request(request or b"{}").poses
            if self._shown(held, [pose.phase]) == self._shown(before, [pose.phase])
        ]


def _identity_of(visit: Visit) -> StudyIdentity:
    telling = sorted(visit.images.values(), key=lambda i: (i.role != "perfusion", not i.nuclear))
    return combine(*dict.fromkeys(image.identity for image in telling))


def _closed(
    study: IncomingStudy, status: Closing, reason: str, identity: StudyIdentity
) -> NewRevision | None:
    draft = Draft(Submission(), identity, alone=True, status=status, reason=reason)
    return _if_new(study, draft, (status, reason), other_images=True)


def _if_new(
    study: IncomingStudy,
    draft: Draft,
    basis: object,
    other_images: bool,
    other_accession: str | None = None,
) -> NewRevision | None:
    fingerprint = sha256(repr(basis).encode()).hexdigest()
    if fingerprint == study.fingerprint:
        return None
    return NewRevision(draft, fingerprint, other_images, other_accession)
