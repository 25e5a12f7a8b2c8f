"""The whole analysis of perfusion studies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice

from myopolar.domain.acquisition import Acquisition
from myopolar.domain.display import Display
from myopolar.domain.findings import FindingCode
from myopolar.domain.outcome import Outcome
from myopolar.domain.report import Finding, ModelInfo, VentricleReport
from myopolar.domain.study import Study
from myopolar.inference.bundle import Bundle
from myopolar.inference.gpu import choose_processor
from myopolar.inference.perfusion import format_1
from myopolar.inference.perfusion.cad import Cad, CadModel, Examined
from myopolar.inference.perfusion.calls import StudyCall
from myopolar.inference.perfusion.decision import map_logits, study_logits
from myopolar.inference.perfusion.measuring import Measurer, Subject
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.reporting import build_report
from myopolar.inference.perfusion.scope import CAMERA_UNCHECKED, lacks_cameras, outside
from myopolar.inference.perfusion.views import View, view_name
from myopolar.settings import Device


@dataclass(slots=True)
class _Mapped:
    """A study whose volumes have become maps."""

    study: Study
    subjects: list[Subject]
    findings: list[Finding]
    failures: list[tuple[Acquisition, str]] = field(default_factory=list)
    tid: float | None = None
    display: Display | None = None
    measured: list[View | str] = field(default_factory=list)  # beside `subjects`

    def examined(self) -> Examined:
        return self.study.identity.patient, [v for v in self.measured if isinstance(v, View)]


class PerfusionAnalyser:
    """A bundle, loaded and ready."""

    def __init__(self, bundle: Bundle, device: Device = "auto", threads: int = 1) -> None:
        self._manifest = manifest = bundle.perfusion
        processor = choose_processor(bundle, device)
        self._measurer = Measurer(bundle, processor, threads)
        self._cad = manifest.cad and CadModel(manifest.cad, bundle.files[manifest.cad.file])
        self.provider, self.signs = self._measurer.provider, self._measurer.signs
        self.model = ModelInfo(
            name=manifest.name,
            version=manifest.version,
            sha256=bundle.sha256,
            provider=self.provider,
        )
        self._fallback = None
        if fallback := bundle.fallback():
            self._fallback = PerfusionAnalyser(fallback, processor, threads)

    def analyse(self, studies: Sequence[Study]) -> list[Outcome]:
        """Map the volumes, then report on each study: by the starter if outside the scope."""
        batch = [_map(study) for study in studies]
        if not self._fallback:
            return self._report(batch)
        reasons = [outside(self._manifest.scope, (s.map for s in m.subjects)) for m in batch]
        within, beyond = [], []
        for mapped, reason in zip(batch, reasons, strict=True):
            if reason:
                mapped.findings.append(reason)
                beyond.append(mapped)
            else:
                mapped.findings += [CAMERA_UNCHECKED] * lacks_cameras(self._manifest.scope)
                within.append(mapped)
        own, others = iter(self._report(within)), iter(self._fallback._report(beyond))
        return [next(others if reason else own) for reason in reasons]

    def examine(
        self, studies: Sequence[Study], normals: NormalDatabase | None = None
    ) -> list[Examined]:
        """Each study's patient and usable views, against `normals` or else the bundle's limits."""
        return self._measure([_map(study) for study in studies], normals)

    def _report(self, batch: Sequence[_Mapped]) -> list[Outcome]:
        """Measure all the maps together, decide, estimate CAD, then conclude on each study."""
        examined = self._measure(batch)
        calls = self._decide([views for _, views in examined if views])
        cads = self._cad.opinions(examined) if self._cad else [None] * len(batch)
        return [
            self._conclude(mapped, next(calls) if views else None, cad)
            for mapped, (_, views), cad in zip(batch, examined, cads, strict=True)
        ]

    def _decide(self, studies: Sequence[Sequence[View]]) -> Iterator[StudyCall]:
        manifest, signs = self._manifest, self.signs(studies)
        of_maps = map_logits(signs, manifest)
        of_studies = study_logits(of_maps, signs, manifest.decision)
        for views, of_study, first in zip(
            studies, of_studies, accumulate(map(len, studies), initial=0), strict=False
        ):
            logits = of_maps[first : first + len(views)], of_study
            if manifest.decision.format_1:
                logits = format_1.combined(views, logits[0], manifest)
            yield StudyCall.of(views, *logits, manifest)

    def _measure(
        self, batch: Sequence[_Mapped], normals: NormalDatabase | None = None
    ) -> list[Examined]:
        subjects = [subject for mapped in batch for subject in mapped.subjects]
        measured = iter(self._measurer.measure(subjects, normals))
        for mapped in batch:
            mapped.measured += islice(measured, len(mapped.subjects))
        return [mapped.examined() for mapped in batch]

    def _conclude(self, mapped: _Mapped, call: StudyCall | None, cad: Cad | None) -> Outcome:
        patient, views = mapped.examined()
        failures, tid = list(mapped.failures), mapped.tid
        for subject, fault in zip(mapped.subjects, mapped.measured, strict=True):
            if isinstance(fault, str):
                failures.append((subject.map.acquisition, f"it is unlike any heart, as {fault}"))
                tid = None if subject.map.form == "volume" else tid
        usable = {view.phase for view in views}
        fatal = [_unusable(view, why) for view, why in failures if view.phase not in usable]
        if fatal or not call:
            return Outcome("nondiagnostic", reason=" ".join(fatal), display=mapped.display)
        dropped = [
            Finding(
                code=FindingCode.VIEW_DROPPED,
                message=f"{_unusable(*failure)} The others were used.",
            )
            for failure in failures
        ]
        report = build_report(
            call,
            self._manifest,
            self.model,
            tid=tid,
            sex=patient.sex,
            series=mapped.study.series,
            findings=[*mapped.findings, *dropped],
            cad=cad,
        )
        return Outcome("done", report, display=mapped.display)


def _map(study: Study) -> _Mapped:
    sex = study.identity.patient.sex
    subjects = [Subject(m, sex, _stated_ventricle(m.acquisition)) for m in study.maps]
    if not study.volumes:
        return _Mapped(study, subjects, list(study.findings))
    from myopolar.inference.perfusion.volumes import (
        map_volumes,  # SciPy stays off the path of a maps-only study
    )

    found = map_volumes(study)
    subjects += [Subject(polar_map, sex, ventricle) for polar_map, ventricle in found.maps]
    findings = [*study.findings, *found.findings]
    return _Mapped(study, subjects, findings, found.failures, found.tid, found.display)


def _stated_ventricle(acquisition: Acquisition) -> VentricleReport | None:
    edv_ml, esv_ml = acquisition.edv_ml, acquisition.esv_ml
    if edv_ml is None and esv_ml is None:
        return None
    ef = round(100 * (1 - esv_ml / edv_ml), 1) if edv_ml and esv_ml else None
    return VentricleReport(edv_ml=edv_ml, esv_ml=esv_ml, ef=ef)


def _unusable(acquisition: Acquisition, why: str) -> str:
    return f"The {view_name(acquisition)} map cannot be read: {why.rstrip('.')}."
