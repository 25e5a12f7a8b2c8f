"""Counting changed studies into the drift totals, behind the work that anyone waits for."""

import logging
from contextlib import suppress
from functools import lru_cache

import numpy as np

from myopolar.domain.acquisition import Acquisition, Form, Modality, Phase, Position
from myopolar.domain.drift import NOT_STATED, OTHERS, Counts, Entry, Group
from myopolar.domain.errors import RefusedError, TooLargeError, UnavailableError
from myopolar.domain.findings import FindingCode
from myopolar.domain.outcome import CLOSED
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Finding, Part, VentricleReport
from myopolar.domain.study import PolarMap
from myopolar.imaging.typical_map import departure
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.scope import letters
from myopolar.inference.pipeline import inspect
from myopolar.store import bundles, drift, queue, studies
from myopolar.store.database import Database
from myopolar.store.drift import Analysed

log = logging.getLogger(__name__)

_AT_A_TIME = 200
_LONGEST_NAME = 64
_NO_NAMES = {letters(name) for name in ("", NOT_STATED, OTHERS)}
_NO_VALUES = np.empty(0)


class _Segment(Part):
    uptake: float


class _Map(Part):
    phase: Phase
    position: Position | None
    modality: Modality | None
    tracer: str | None
    camera: str | None
    attenuation_corrected: bool | None
    form: Form
    primary: bool
    segments: list[_Segment]
    ventricle: VentricleReport | None = None


class _Report(Part):
    """The little of a report that is needed here."""

    maps: list[_Map]
    quality: list[Finding]


class DriftCounter:
    """A chore. While studies wait for analysis, it rests after each batch."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._normals = lru_cache(8)(self._load_normals)

    def __call__(self) -> bool:
        with self._database.read() as connection:
            if not (marks := drift.marks(connection, _AT_A_TIME)):
                return False
            changed = drift.analysed(connection, {mark.study_id for mark in marks})
            waiting, _ = queue.backlog(connection)
        entries = {}
        for study in changed:
            try:
                if entry := self._entry(study):
                    entries[study.study_id] = entry
            except UnavailableError:
                raise
            except Exception:  # one study must not keep all the others from being counted
                log.exception("left out of drift", extra={"facts": {"study": study.study_id}})
        with self._database.write() as connection:
            recorded = drift.record(connection, marks, entries)
        return recorded and len(marks) >= _AT_A_TIME and not waiting

    def _entry(self, study: Analysed) -> Entry | None:
        identity = StudyIdentity.model_validate_json(study.identity_json)
        # The day on which an undated study was imported says nothing of the camera on that day.
        if study.status in CLOSED or (study.imported and not identity.study_date):
            return None
        counts = {"studies": 1, "deliveries": study.deliveries, "withheld": study.withheld}
        counts |= {study.verdict or "no_verdict": 1, "fits": int(study.has_volumes)}
        if study.report_json:
            report = _Report.model_validate_json(study.report_json)
            codes = {finding.code for finding in report.quality}
            outside = FindingCode.OUTSIDE_SCOPE in codes
            counts |= {
                "failed_fit": int(study.has_volumes and FindingCode.VIEW_DROPPED in codes),
                "corrected_fit": int(
                    any(m.ventricle and m.ventricle.corrected for m in report.maps)
                ),
                "out_of_scope": int(outside),
            }
            # Disease shows less at rest.
            view = max(report.maps, key=lambda view: (view.phase == "rest", view.primary))
            acquisition = Acquisition.model_construct(**dict(view))
            limits = self._normals(study.bundle_sha256, outside).of_map(
                PolarMap(acquisition, _NO_VALUES, view.form), identity.patient.sex
            )
            camera, bins = view.camera, departure([s.uptake for s in view.segments], limits)
        else:
            counts["failed_fit"] = int(study.has_volumes)
            camera, bins = self._camera_of(study), None
        name = _camera_name(camera)
        group = Group(identity.origin, study.day.replace(day=1), letters(name))
        return Entry(group, name, Counts(**counts), bins)

    def _load_normals(self, sha256: str, outside_scope: bool) -> NormalDatabase:
        with self._database.read() as connection:
            bundle = bundles.load(connection, sha256)
        bundle = (outside_scope and bundle.fallback()) or bundle
        return NormalDatabase.from_json(bundle.files[bundle.perfusion.limits])

    def _camera_of(self, study: Analysed) -> str | None:
        """With no report, only the study's own headers name it."""
        with self._database.read() as connection:
            request = studies.request_of(connection, study.study_id, study.revision) or b""
            files = studies.uploads_of(connection, study.study_id, study.revision)
        with suppress(RefusedError, TooLargeError):
            views = inspect(studies.as_submission(request, files, "perfusion")).acquisitions
            return max(views, key=lambda view: view.phase == "rest").camera
        return None


def _camera_name(stated: str | None) -> str:
    name = "".join(filter(str.isprintable, " ".join((stated or "").split())))[:_LONGEST_NAME]
    return NOT_STATED if letters(name) in _NO_NAMES else name
