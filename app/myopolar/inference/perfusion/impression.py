"""The report in a few plain sentences, with the bottom line first."""

from collections.abc import Sequence

from myopolar.domain.findings import FindingCode
from myopolar.domain.impression import (
    bottom_line,
    defect_sentence,
    listed,
    no_defect,
    summed_scores,
)
from myopolar.domain.report import Finding, Report
from myopolar.domain.scores import Scored
from myopolar.inference.perfusion.cad import Cad
from myopolar.inference.perfusion.calls import StudyCall


def impression(
    report: Report, study: StudyCall, scored: Scored, doubt: str, cautions: Sequence[Finding]
) -> str:
    """The bottom line, each defect or the `doubt` about one, the scores, then each caution."""
    assert report.verdict
    defects = [defect_sentence(defect, scored) for defect in report.defects]
    return " ".join(
        [
            *bottom_line(report.verdict, scored, study.ventricles),
            *(defects or [doubt or no_defect(dict(study.ventricles))]),
            summed_scores({"stress": report.sss, "rest": report.srs}, scored),
            *(caution.message for caution in cautions),
        ]
    )


def cad_impression(cad: Cad, disagreements: Sequence[Finding]) -> str:
    """What follows the sentences on perfusion, which stand without it."""
    call = "positive" if cad.patient.positive else "negative"
    if named := [name for name, artery in cad.vessels.items() if artery.positive]:
        call += f", in the {listed(named)}"
    elif cad.patient.positive and cad.vessels:
        call += ", with no single artery named"
    sentence = f"The separate estimate of obstructive CAD is {call}."
    return " ".join([sentence, *(finding.message for finding in disagreements)])


def cad_disagreements(cad: Cad, study: StudyCall) -> list[Finding]:
    """Where the estimate of angiography and the read of the images part."""
    unseen = [n for n, a in cad.vessels.items() if a.positive and not study.vessels[n].positive]
    if study.abnormal.positive and not cad.patient.positive:
        message = "The defect may have a cause other than obstructive CAD, which is not excluded."
    elif cad.patient.positive and not study.abnormal.positive:
        message = (
            "The estimate of CAD also weighs slight changes, age, sex and volumes, and is set to "
            "miss few, so it can be positive with no defect."
        )
    elif unseen:
        message = f"CAD is estimated without a perfusion defect in the {listed(unseen)}."
    else:
        return []
    return [Finding(code=FindingCode.CAD_DISAGREEMENT, message=message)]
