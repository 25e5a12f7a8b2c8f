"""Two stored studies in, a comparison out."""

from collections.abc import Iterator, Sequence

from myopolar.domain.comparison import ComparedStudy, Comparison, ProtocolDifference
from myopolar.domain.findings import FindingCode
from myopolar.domain.mde import MdeReport
from myopolar.domain.outcome import ENDED
from myopolar.domain.report import ModelInfo, Report
from myopolar.domain.stored import StoredStudy
from myopolar.inference.comparison import changes, summary

HIDDEN = "The opinion on what has changed is hidden until you have read both studies."

# Findings that can make a map differ while the heart does not.
_DISTORTING = {
    FindingCode.FIT_DOUBTFUL: "a doubtful fit",
    FindingCode.ORIENTATION_DOUBTFUL: "a doubtful orientation",
    FindingCode.POSSIBLY_MIRRORED: "a map that may be mirrored",
    FindingCode.EXTRACARDIAC_ACTIVITY: "liver or gut against the wall",
    FindingCode.FIELD_OF_VIEW: "a wall at the edge of the volume",
    FindingCode.WORSE_AT_REST: "phases that may be swapped",
    FindingCode.LOW_COUNTS: "low counts",
    FindingCode.POSSIBLE_ATTENUATION: "a defect that may be attenuation",
}
_NAMES = "The earlier study", "This study"


def compare(prior: StoredStudy, study: StoredStudy, cautions: Sequence[str] = ()) -> Comparison:
    """Studies whose opinion is hidden give only their maps' difference."""
    then, now = prior.report, study.report
    dates = prior.identity.study_date, study.identity.study_date
    bare = Comparison(
        prior=_outline(prior, then),
        study=_outline(study, now),
        interval_days=(dates[1] - dates[0]).days if dates[0] and dates[1] else None,
        summary=" ".join(_obstacles(prior, study)),
        cautions=[*cautions],
    )
    if prior.images and study.images:
        return bare.model_copy(update={"maps": changes.map_changes(prior.images, study.images)})
    if isinstance(then, Report) and isinstance(now, Report):
        return _of_perfusion(bare, then, now)
    if isinstance(then, MdeReport) and isinstance(now, MdeReport):
        differences = [*_model_difference(then.model, now.model)]
        said = [summary.enhancement_sentence(then, now), *summary.protocol_sentences(differences)]
        return bare.model_copy(
            update={"summary": " ".join(said), "protocol_differences": differences}
        )
    return bare


def _of_perfusion(bare: Comparison, then: Report, now: Report) -> Comparison:
    maps = changes.map_changes(then, now)
    regional = changes.regional_changes(then, now, maps)
    of_ef = changes.ef_changes(bare.prior.ef, bare.study.ef)
    differences = [
        *changes.protocol_differences(then, now, maps),
        *_model_difference(then.model, now.model),
    ]
    changed = bool(regional or of_ef) if maps else None
    said = [
        *summary.perfusion_sentences(bare.prior, bare.study, maps, regional),
        *summary.function_sentences(bare.prior, bare.study, of_ef),
    ]
    if changed is False and bare.prior.verdict != bare.study.verdict:
        said.append(
            f"Even so, the verdict was {bare.prior.verdict} and is now {bare.study.verdict}: "
            "read both impressions."
        )
    found = {
        "summary": " ".join([*said, *summary.protocol_sentences(differences)]),
        "changed": changed,
        "changes": regional,
        "ef_changes": of_ef,
        "maps": maps,
        "protocol_differences": differences,
        "cautions": [*bare.cautions, *_distortions(then, now)],
    }
    return bare.model_copy(update=found)


def _outline(study: StoredStudy, report: Report | MdeReport | None) -> ComparedStudy:
    identity = study.identity
    outline = ComparedStudy(
        id=study.id,
        revision=study.revision,
        kind=study.kind,
        status=study.status,
        reason=study.reason,
        study_date=identity.study_date,
        accession=identity.accession,
        verdict=study.verdict,
        impression=report.impression if report else None,
        ef=changes.ejection_fractions(study.images) if study.images else {},
    )
    if not isinstance(report, Report):
        return outline
    figures = {
        "tpd": {view.phase: view.tpd for view in report.maps if view.primary},
        "ef": changes.ejection_fractions(report),
    }
    return outline.model_copy(update=figures | report.model_dump(include={"sss", "srs", "sds"}))


def _obstacles(prior: StoredStudy, study: StoredStudy) -> Iterator[str]:
    for one, name in zip((prior, study), _NAMES, strict=True):
        if one.status not in ENDED:
            yield f"{name} is still being analysed."
        elif one.status != "done":
            state = "failed" if one.status == "failed" else f"is {one.status}"
            yield f"{name} {state}, so nothing can be said of change."
    if prior.kind != study.kind:
        yield "Perfusion and MRI show different things, so no change is measured between them."
    elif study.opinion_hidden and prior.status == study.status == "done":
        yield HIDDEN


def _model_difference(then: ModelInfo, now: ModelInfo) -> Iterator[ProtocolDifference]:
    if then.sha256 != now.sha256:
        prior, study = (f"{m.name} {m.version} ({m.sha256[:6]})" for m in (then, now))
        yield ProtocolDifference(aspect="model", prior=prior, study=study)


def _distortions(then: Report, now: Report) -> Iterator[str]:
    for report, name in zip((then, now), _NAMES, strict=True):
        codes = {finding.code for finding in report.quality}
        if found := [words for code, words in _DISTORTING.items() if code in codes]:
            yield f"{name} has {' and '.join(found)}, which can mimic or hide a change."
