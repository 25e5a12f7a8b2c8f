"""Join a PACS export to a spreadsheet of labels, by accession number."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from myopolar.cohorts.reader import column_name, find_table, studies_in
from myopolar.cohorts.spreadsheet import unguarded
from myopolar.cohorts.study import CohortStudy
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
from myopolar.intake.identity import check_one_patient, combine
from myopolar.intake.tables.sheets import Row
from myopolar_train.core.cases import LeftOut
from myopolar_train.site.cohort.contact_sheet import Card, card
from myopolar_train.site.cohort.loading import as_maps, usable_part
from myopolar_train.site.cohort.pacs_export import PacsExport, as_in_a_spreadsheet

_OF_A_MAP = ("abnormal", "abnormal_segments")
_SUPPLIED = ("study", "phase", "file", "accession")


class SheetStudy(NamedTuple):
    """One study's labels, and its accessions with the phases that their rows state."""

    labels: CohortStudy
    accessions: dict[str, set[str]]


def read_sheet(path: Path) -> list[SheetStudy]:
    """Each accession is a study, unless a `study` column joins several."""
    heading, rows = find_table(path, ["accession"])
    names = list(map(column_name, heading))
    if names.count("accession") > 1:
        raise RefusedError(f"{path.name} has two `accession` columns. Keep one.")
    if "phase" not in names and "study_abnormal" not in names:
        names = ["study_abnormal" if name == "abnormal" else name for name in names]
    if "phase" not in names and (of_a_map := set(_OF_A_MAP).intersection(names)):
        raise RefusedError(f"{path.name} has `{min(of_a_map)}`, which needs `phase`. Add it.")
    kept = [place for place, name in enumerate(names) if name not in _SUPPLIED]
    accessions: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))

    def as_cohort() -> Iterator[Row]:
        for line, cells in rows:
            if cells == heading:
                continue
            cells += [""] * (len(names) - len(cells))
            said = dict(zip(names, map(unguarded, cells), strict=False))
            study = said.get("study") or said["accession"] or f"(line {line})"
            phase = said.get("phase", "")
            accessions[study][said["accession"]].add(phase.lower())
            # A row with no phase and no label of a map speaks of the study alone.
            if not phase and not any(map(said.get, _OF_A_MAP)):
                phase = "stress"
            yield line, [study, phase, "-", *(cells[p] for p in kept), *cells[len(names) :]]

    studies = studies_in(path, [*_SUPPLIED[:3], *(names[place] for place in kept)], as_cohort())
    return [SheetStudy(study, accessions[study.name]) for study in studies]


@dataclass(slots=True)
class BuiltCohort:
    """Each row of the spreadsheet and each study of the export is used or left out."""

    left_out: list[LeftOut]
    studies: list[MappedStudy] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)


def build_cohort(folder: Path, labels: Path) -> BuiltCohort:
    """Ventricles are fitted here, once, so the cohort holds maps and no DICOM."""
    entries, export = read_sheet(labels), PacsExport(folder)
    analyser = PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu")
    built = BuiltCohort(list(export.unreadable))
    claimed: dict[str, str] = {}
    for entry in tqdm(entries, "Fitting ventricles", unit="study", disable=None):
        name = entry.labels.name
        try:
            if missing := [a or "a blank" for a in entry.accessions if not export.match(a)]:
                reason = f"No file has {' or '.join(missing)} as its accession number."
                built.left_out.append(LeftOut(name, "no images", reason))
                continue
            study, display = as_maps(_study(entry, export, claimed))
        except (RefusedError, TooLargeError) as refusal:
            built.left_out.append(LeftOut(name, "refused", str(refusal)))
            continue
        [outcome] = analyser.analyse([study])
        built.cards.append(card(name, display, outcome, study.findings))
        if isinstance(outcome.report, Report):
            usable = usable_part(study, outcome.report)
            built.studies.append(MappedStudy(name, usable, entry.labels.reads, entry.labels.site))
        else:
            built.left_out.append(LeftOut(name, "nondiagnostic", outcome.reason or ""))
    built.left_out += [
        LeftOut(accession, "unlabelled", f"No row of {labels.name} matches {places[0][0]}.")
        for accession, places in export.places.items()
        if accession not in claimed
    ]
    return built


def _study(entry: SheetStudy, export: PacsExport, claimed: dict[str, str]) -> Study:
    name = entry.labels.name
    phases = {export.match(written) or "": said for written, said in entry.accessions.items()}
    for accession in phases:
        if (other := claimed.setdefault(accession, name)) != name:
            raise RefusedError(f"Its files are already those of {other}. Keep one of the two.")
    if entry.labels.refusal:
        raise RefusedError(entry.labels.refusal)
    try:
        study = perfusion.read(
            Submission(uploads=tuple(u for a in phases for u in export.uploads(a)))
        )
    except UnknownPhaseError:
        uploads = (u for a, said in phases.items() for u in export.uploads(a, _only(said)))
        study = perfusion.read(Submission(uploads=tuple(uploads)))
    imaged = {view.acquisition.phase for view in study.maps} | {
        view.acquisition.phase for view in study.volumes
    }
    if missing := set().union(*phases.values()) - {"", *imaged}:
        raise RefusedError(
            f"It has a {min(missing)} row and no such image. Add it, or correct the row."
        )
    return replace(study, identity=_identity(entry.labels.identity, study.identity))


def _only(phases: set[str]) -> Phase:
    if phases in ({"stress"}, {"rest"}):
        return "stress" if "stress" in phases else "rest"
    raise RefusedError(
        "Its files do not say whether they are rest or stress. If each accession is one phase, "
        "state it in a `phase` column."
    )


def _identity(stated: StudyIdentity, in_files: StudyIdentity) -> StudyIdentity:
    """Names, dates and UIDs serve only to check the match, and stay out of the cohort."""
    ids = [as_in_a_spreadsheet(one.patient.id or "") for one in (stated, in_files)]
    if ids[0] == ids[1]:
        who = stated.patient.model_copy(update={"id": None})
        stated = stated.model_copy(update={"patient": who})
    check_one_patient([("the spreadsheet's row", stated), ("the DICOM", in_files)])
    both = combine(stated, in_files)
    patient = both.patient.model_copy(update={"name": None, "birth_date": None})
    return StudyIdentity(patient=patient, origin=both.origin)
