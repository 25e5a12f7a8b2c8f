"""Join a PACS export to a spreadsheet of labels."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from tqdm import tqdm

from myopolar import intake
from myopolar.cohorts.writer import MappedStudy
from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Report
from myopolar.domain.study import Study
from myopolar.domain.submission import Submission
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.intake.identity import check_one_patient, combine
from myopolar_train.cohort.cases import LeftOut, as_maps, usable_part
from myopolar_train.cohort.contact_sheet import Card, card
from myopolar_train.cohort.pacs import Export, as_in_a_spreadsheet
from myopolar_train.cohort.sheet import Entry, read_sheet


@dataclass(slots=True)
class Built:
    """Each row of the spreadsheet and each study of the export is used or left out."""

    left_out: list[LeftOut]
    studies: list[MappedStudy] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)


def build_cohort(folder: Path, labels: Path) -> Built:
    """Ventricles are fitted here, once, so the cohort holds maps and no DICOM."""
    entries, export = read_sheet(labels), Export(folder)
    analyser = PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu")
    built = Built(list(export.unreadable))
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


def _study(entry: Entry, export: Export, claimed: dict[str, str]) -> Study:
    name = entry.labels.name
    phases = {export.match(written) or "": said for written, said in entry.accessions.items()}
    for accession in phases:
        if (other := claimed.setdefault(accession, name)) != name:
            raise RefusedError(f"Its files are already those of {other}. Keep one of the two.")
    if entry.labels.refusal:
        raise RefusedError(entry.labels.refusal)
    try:
        study = intake.read(Submission(uploads=tuple(u for a in phases for u in export.uploads(a))))
    except intake.UnknownPhaseError:
        uploads = (u for a, said in phases.items() for u in export.uploads(a, _only(said)))
        study = intake.read(Submission(uploads=tuple(uploads)))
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
