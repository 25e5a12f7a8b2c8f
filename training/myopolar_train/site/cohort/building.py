"""Join a PACS export to a lab's log."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from tqdm import tqdm

from myopolar.cohorts.log.reader import Log
from myopolar.cohorts.log.studies import LoggedStudy, MatchedLog, check_imaged, match_log
from myopolar.cohorts.writer import MappedStudy
from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Report
from myopolar.domain.study import Study
from myopolar.domain.submission import Submission
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.intake import perfusion
from myopolar.intake.errors import UnknownPhaseError
from myopolar.intake.identity import combine
from myopolar_train.core.cases import LeftOut
from myopolar_train.site.cohort.contact_sheet import Card, card
from myopolar_train.site.cohort.loading import as_maps, usable_part
from myopolar_train.site.cohort.pacs_export import PacsExport


@dataclass(slots=True)
class BuiltCohort:
    """Each row of the log and each study of the export is used or left out."""

    matched: MatchedLog
    left_out: list[LeftOut]
    used: list[LoggedStudy] = field(default_factory=list)
    studies: list[MappedStudy] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)


def build_cohort(folder: Path, log: Log) -> BuiltCohort:
    """Ventricles are fitted here, once, so the cohort holds maps and no DICOM."""
    export = PacsExport(folder)
    if not log.mapped:  # as in release 0.1.0, which had no mapping in which to say so
        log = replace(log, may_lack_zeros=("accession",))
    matched = match_log(log, export.known)
    analyser = PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu")
    built = BuiltCohort(matched, [*export.unreadable, *map(LeftOut._make, matched.unused)])
    for entry in tqdm(matched.studies, "Fitting ventricles", unit="study", disable=None):
        try:
            _add(built, entry, export, analyser)
        except (RefusedError, TooLargeError) as refusal:
            built.left_out.append(LeftOut(entry.name, "refused", str(refusal)))
    listed = matched.claimed | {entry.name for entry in matched.unused}
    built.left_out += [
        LeftOut(accession, "unlabelled", f"No row of {log.name} matches {places[0][0]}.")
        for accession, places in export.places.items()
        if accession not in listed
    ]
    return built


def _add(
    built: BuiltCohort, entry: LoggedStudy, export: PacsExport, analyser: PerfusionAnalyser
) -> None:
    study, display = as_maps(_study(entry, export))
    [outcome] = analyser.analyse([study])
    built.cards.append(card(entry.name, display, outcome, study.findings))
    if not isinstance(outcome.report, Report):
        built.left_out.append(LeftOut(entry.name, "nondiagnostic", outcome.reason or ""))
        return
    check_imaged(entry, {view.phase for view in outcome.report.maps}, built.matched.ignored)
    usable, reads = usable_part(study, outcome.report), [r.read for r in entry.reads]
    built.studies.append(MappedStudy(entry.name, usable, reads, entry.site))
    built.used.append(entry)


def _study(entry: LoggedStudy, export: PacsExport) -> Study:
    phases = entry.parts
    try:
        study = perfusion.read(
            Submission(uploads=tuple(u for a in phases for u in export.uploads(a)))
        )
    except UnknownPhaseError:
        uploads = (u for a, said in phases.items() for u in export.uploads(a, _only(said)))
        study = perfusion.read(Submission(uploads=tuple(uploads)))
    return replace(study, identity=_identity(entry.identity, study.identity))


def _only(phases: set[Phase | None]) -> Phase:
    if phases in ({"stress"}, {"rest"}):
        return "stress" if "stress" in phases else "rest"
    raise RefusedError(
        "Its files do not say whether they are rest or stress. If each accession is one phase, "
        "state it in a `phase` column."
    )


def _identity(stated: StudyIdentity, in_files: StudyIdentity) -> StudyIdentity:
    """Names, dates and UIDs serve only to check the match, and stay out of the cohort."""
    both = combine(stated, in_files)
    whole_id = in_files.patient.id or stated.patient.id
    patient = both.patient.model_copy(update={"id": whole_id, "name": None, "birth_date": None})
    return StudyIdentity(patient=patient, origin=both.origin)
