"""A comparison in a few sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from myopolar.domain.acquisition import Phase
from myopolar.domain.comparison import Change, ComparedStudy, MapChange, ProtocolDifference
from myopolar.domain.mde import ENHANCED, MdeReport
from myopolar.domain.wording import whole

_TRENDS = {
    "new": "There is a new defect in the {} at {}.",
    "worse": "The defect in the {} is worse at {}.",
    "better": "The defect in the {} is better at {}.",
    "resolved": "The defect in the {} has resolved at {}.",
}


def perfusion_sentences(
    prior: ComparedStudy, study: ComparedStudy, maps: Sequence[MapChange], changes: Sequence[Change]
) -> Iterator[str]:
    """What is new, worse or better; then what is the same, and what could not be compared."""
    phases: dict[tuple[str, str], dict[Phase, None]] = defaultdict(dict)
    for change in changes:
        noun = "territories" if len(change.territories) > 1 else "territory"
        phases[change.trend, f"{' and '.join(change.territories)} {noun}"][change.phase] = None
    for (trend, where), when in phases.items():
        yield _TRENDS[trend].format(where, " and ".join(when))
    if same := [one.phase for one in maps if all(c.phase != one.phase for c in changes)]:
        yield f"Perfusion at {' and '.join(same)} shows no change beyond noise."
    for one, name in ((study, "this"), (prior, "the earlier")):
        for phase in one.tpd.keys() - {compared.phase for compared in maps}:
            yield f"Only {name} study has a {phase} map, so that cannot be compared."


def function_sentences(
    prior: ComparedStudy, study: ComparedStudy, changes: dict[Phase, int]
) -> Iterator[str]:
    """On the ejection fraction, where both studies have one."""
    for phase, points in changes.items():
        way = "risen" if points > 0 else "fallen"
        then, now = whole(prior.ef[phase]), whole(study.ef[phase])
        yield f"The {phase} EF has {way} from {then}% to {now}%."
    if not changes and prior.ef.keys() & study.ef.keys():
        yield "The EF shows no change beyond noise."


def protocol_sentences(differences: Sequence[ProtocolDifference]) -> Iterator[str]:
    """A warning that stays with the summary wherever that is quoted."""
    aspects = [*dict.fromkeys(one.aspect for one in differences)]
    if of_imaging := [aspect for aspect in aspects if aspect != "model"]:
        yield f"The protocols differ ({', '.join(of_imaging)}), which can mimic or hide a change."
    if "model" in aspects:
        yield "The scores and verdicts come from different models."


def enhancement_sentence(prior: MdeReport, study: MdeReport) -> str:
    """Slices of two examinations do not lie at the same levels, so they are only counted."""

    def seen(report: MdeReport) -> str:
        found = [one.pattern for one in report.slices if one.pattern in ENHANCED]
        patterns = f" ({', '.join(dict.fromkeys(found))})" if found else ""
        return f"{len(found) or 'none'} of {len(report.slices)} slices{patterns}"

    return (
        f"Enhancement was seen in {seen(prior)}, and is now seen in {seen(study)}. "
        "No limit of noise is known for MRI, so compare the slices."
    )
