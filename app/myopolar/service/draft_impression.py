"""The impression that follows from a physician's scores, in the model's own sentences."""

from collections.abc import Iterator, Mapping, Sequence

from myopolar.domain import impression
from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import SEGMENTS
from myopolar.domain.read import Call, RecordedPerfusion
from myopolar.domain.report import VentricleReport
from myopolar.domain.scores import Scored
from myopolar.domain.stored import Images, StoredStudy
from myopolar.domain.wording import headline
from myopolar.imaging.segments import connected


def ventricles_of(study: StoredStudy) -> list[tuple[Phase, VentricleReport | None]]:
    """They are measurements, so a blinded reader has them too."""
    images = Images.model_validate_json(study.report_json) if study.report_json else study.images
    views = sorted(images.maps if images else (), key=lambda m: (m.phase == "rest", not m.primary))
    return [(view.phase, view.ventricle) for view in views]


def draft_impression(study: StoredStudy, verdict: Call, read: RecordedPerfusion) -> str:
    """It holds nothing of the model's opinion."""
    if verdict == "unreadable" or study.kind != "perfusion":
        return headline(verdict)
    scores: dict[Phase, Sequence[int]] = {}
    if any(said.scores for said in read.phases.values()):  # beside those, a normal phase is all 0
        known = {
            phase: said for phase, said in read.phases.items() if said.scores or not said.abnormal
        }
        scores = {phase: said.scores or [0] * SEGMENTS for phase, said in known.items()}
    scored = _scored(read, scores)
    defects = scored.defects(connected)
    said = [*impression.bottom_line(verdict, scored, defects, ventricles_of(study))]
    said += (impression.defect_sentence(defect, scored) for defect in defects)
    said += _beside_defects(read, scores, scored)
    if scores:
        sums = {phase: sum(given) for phase, given in scores.items()}
        said.append(impression.summed_scores(sums, scored))
    return " ".join(said)


def _scored(read: RecordedPerfusion, scores: Mapping[Phase, Sequence[int]]) -> Scored:
    """A score or two in a phase that is called normal is no defect."""
    called = [phase for phase, said in read.phases.items() if said.abnormal]
    described = {"normal": [], "abnormal": called or [*scores]}.get(read.call, [*scores])
    in_defects = {
        number: score
        for phase in reversed(described)  # so that the score at stress stands
        for number, score in enumerate(scores.get(phase, ()), 1)
        if score
    }

    def worse_at_rest(numbers: Sequence[int]) -> bool:
        """By a whole grade, on average."""
        return sum(scores["rest"][n - 1] - scores["stress"][n - 1] for n in numbers) >= len(numbers)

    pair = (scores["stress"], scores["rest"]) if len(scores) == 2 else None
    return Scored(in_defects, pair, worse_at_rest)


def _beside_defects(
    read: RecordedPerfusion, scores: Mapping[Phase, Sequence[int]], scored: Scored
) -> Iterator[str]:
    if unscored := [p for p, said in read.phases.items() if said.abnormal and p not in scores]:
        yield f"Perfusion is abnormal at {' and '.join(unscored)}."
    elif read.call == "normal" and read.phases:
        yield impression.no_defect(read.phases)
    elif not scored.in_defects:
        yield f"Perfusion is {read.call}."
