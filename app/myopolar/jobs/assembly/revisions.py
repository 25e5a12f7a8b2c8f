"""Whether a study needs a new revision, now that it has these images, and what that holds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from typing import Final, NamedTuple

from myopolar.domain.acquisition import Phase, Position
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.outcome import Closing
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.submission import Submission
from myopolar.inference.pipeline import inspect
from myopolar.intake.assembly import Visit
from myopolar.intake.contents import Inspection
from myopolar.intake.corrections import corrected_identity, with_correction
from myopolar.intake.identity import combine
from myopolar.intake.request import ViewPose, parse_request, with_poses
from myopolar.intake.versions import Images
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
    same_images: list[int]  # the earlier revisions that showed a reader the same
    standing: list[int]  # those whose images it still uses
    other_accession: str | None = None


class _Latest(NamedTuple):
    identity: StudyIdentity
    held: Held
    request: bytes


class Reviser:
    """Plans revisions for one patient's studies, and stores none."""

    def __init__(self, database: Database, instances: Images) -> None:
        self._database = database
        self._instances = instances
        self._latest = cache(self._load_latest)

    def of_pair(self, halves: Sequence[tuple[IncomingStudy, Visit]]) -> NewRevision | None:
        """For the first half's study. Raises intake's refusal of the two together."""
        study = halves[0][0]
        numbers = {number for _, visit in halves for number in visit.images}
        unchanged = study.examined == digest_of(numbers) or numbers == self.held(study.id).keys()
        if unchanged and study.fingerprint is not None:
            return None
        with self._database.read() as connection:
            files = images.files(connection, numbers)
        found = inspect(Submission(uploads=files, assembled=True))
        held = {file.arrival: found.used_files.get(file.name) for file in files}

        sources = [one for own, _ in halves for one in (own.id, own.paired_into) if one]
        poses = [p for one in reversed(sources) for p in self._lasting_poses(one, held, found)]
        submission = with_poses(Submission(), poses) if poses else Submission()
        used = sorted(number for number in held if held[number])
        others = {self._instances[n].identity.accession for n in used} - {found.identity.accession}
        # A half's own correction is older than any that was made on the pair that held it.
        newest_last = [own.id for own, _ in halves[::-1]]
        newest_last += [own.paired_into for own, _ in halves if own.paired_into]
        draft = self._corrected(Draft(submission, found.identity, True, images=held), newest_last)
        basis = used, [finding.message for finding in found.findings]
        return self._if_new(study, draft, basis, min(filter(None, others), default=None))

    def of_lone(self, study: IncomingStudy, visit: Visit | None) -> NewRevision | None:
        """A visit that intake refuses is queued too, so that it ends as any other failure does."""
        cardiac = [n for n, image in visit.images.items() if image.role != "other"] if visit else []
        if not (visit and cardiac):
            before = filter(None, map(self._instances.get, self.held(study.id)))
            if study.status == "withdrawn" or any(image.role != "other" for image in before):
                return self._closed(study, "withdrawn", _TAKEN_BACK, self._identity(study))
            return self._closed(
                study, "ignored", NO_HEART if visit else _TAKEN_BACK, self._identity(study)
            )
        with suppress(RefusedError, TooLargeError):
            return self.of_pair([(study, visit)])
        draft = Draft(Submission(), _identity_of(visit), True, images=dict.fromkeys(visit.images))
        return self._if_new(study, self._corrected(draft, [study.id]), cardiac)

    def of_half(self, study: IncomingStudy, visit: Visit, whole_id: str) -> NewRevision | None:
        """For the study whose images another study now reports on."""
        if study.paired_into == whole_id and study.fingerprint is not None:
            return None
        reason = f"It is one half of the study {whole_id}, which has the report."
        return self._closed(study, "paired", reason, _identity_of(visit))

    def _closed(
        self, study: IncomingStudy, status: Closing, reason: str, identity: StudyIdentity
    ) -> NewRevision | None:
        draft = Draft(Submission(), identity, alone=True, status=status, reason=reason)
        return self._if_new(study, draft, (status, reason))

    def _if_new(
        self, study: IncomingStudy, draft: Draft, basis: object, other_accession: str | None = None
    ) -> NewRevision | None:
        if (fingerprint := digest_of(basis)) == study.fingerprint:
            return None
        with self._database.read() as connection:
            history = images.history(connection, study.id)
        shown, used = self._shown(draft.images), {n for n, phase in draft.images.items() if phase}
        same = [revision for revision, held in history.items() if self._shown(held) == shown]
        standing = [revision for revision, held in history.items() if held.keys() <= used]
        return NewRevision(draft, fingerprint, same, standing, other_accession)

    def held(self, study_id: str) -> Held:
        """The images of a study's latest revision."""
        return self._latest(study_id).held

    def _identity(self, study: IncomingStudy) -> StudyIdentity:
        return self._latest(study.id).identity

    def _load_latest(self, study_id: str) -> _Latest:
        with self._database.read() as connection:
            if not (latest := search.one(connection, study_id)):
                return _Latest(StudyIdentity(), {}, b"{}")
            held = images.held_by(connection, study_id, latest.revision)
            request = studies.request_of(connection, study_id, latest.revision)
        return _Latest(latest.identity, held, request or b"{}")

    def _shown(
        self, held: Held, phase: Phase | None = None, position: Position | None = None
    ) -> set[object]:
        """What a reader sees of the images, which a corrected name does not change."""
        return {
            (used_as, image.pixels, image.geometry, image.conditions)
            for number, used_as in held.items()
            if used_as and phase in (None, used_as) and (image := self._instances.get(number))
            if position in (None, image.position or "supine")
        }

    def _corrected(self, draft: Draft, study_ids: Sequence[str]) -> Draft:
        """What an administrator has said of the patient holds whatever images follow."""
        with self._database.read() as connection:
            requests = [studies.last_request(connection, one) for one in study_ids]
        for request in requests:
            if correction := parse_request(request or b"{}").correction:
                draft = replace(
                    draft,
                    submission=with_correction(draft.submission, correction),
                    identity=corrected_identity(draft.identity, correction),
                )
        return draft

    def _lasting_poses(self, study_id: str, held: Held, found: Inspection) -> Iterator[ViewPose]:
        """A corrected fit belongs to one volume, so it lapses when that is replaced."""
        before, views = self.held(study_id), {view.view for view in found.acquisitions}
        for pose in parse_request(self._latest(study_id).request).poses:
            # One that names only its phase meant the position that the phase then had.
            own = (self._instances.get(n) for n, phase in before.items() if phase == pose.phase)
            if len(had := {image.position for image in own if image}) == 1:
                pose = pose.model_copy(update={"position": pose.position or had.pop()})
            clear = pose.position or (pose.phase, None, pose.attenuation_corrected) in views
            where = pose.phase, (pose.position or "supine") if clear else None
            if self._shown(held, *where) == self._shown(before, *where) != set():
                yield pose


def digest_of(value: object) -> str:
    """Of plain data, or of a set of images."""
    return sha256(repr(sorted(value) if isinstance(value, set) else value).encode()).hexdigest()


def _identity_of(visit: Visit) -> StudyIdentity:
    telling = sorted(visit.images.values(), key=lambda i: (i.role != "perfusion", not i.nuclear))
    return combine(*dict.fromkeys(image.identity for image in telling))
