"""A webhook's body: a revision has ended."""

from collections.abc import Sequence
from typing import Any

import orjson

from myopolar.domain.mde import MdeReport
from myopolar.domain.report import NOTICE
from myopolar.domain.stored import StoredStudy
from myopolar.reports.release import Release


def webhook_body(study: StoredStudy, release: Release | None, research: bool) -> dict[str, Any]:
    """`release` is None for a study that has no perfusion report."""
    told = _perfusion(release) if release else _other(study, research)
    facts = ("id", "kind", "revision", "status", "reason")
    return {
        "type": f"study.{study.status}",
        "timestamp": study.updated_at,
        "data": {name: getattr(study, name) for name in facts}
        | orjson.loads(study.identity_json)
        | {"preliminary": True, "notice": NOTICE, "replaces": None, "opinions": []}
        | told,
    }


def _perfusion(release: Release) -> dict[str, Any]:
    opinions = [
        {"name": s.title, "code": s.code.value, "vessel": s.vessel, "phase": s.phase}
        | s.opinion.model_dump(include={"probability", "positive", "threshold", "provisional"})
        | {"evidence": s.evidence}
        for s in release.sections
        if s.opinion
    ]
    replaces = release.replaces[-1].revision if release.replaces else None
    told = _told(release.study.report_json, release.impression, release.withheld)
    return told | {"replaces": replaces, "opinions": opinions}


def _other(study: StoredStudy, research: bool) -> dict[str, Any]:
    """An MRI report has each class's probability on every slice, so it goes whole or not at all."""
    if study.report_json is None:
        return _told(None, None)
    report = MdeReport.model_validate_json(study.report_json)
    if not research and report.abnormal.evidence == "simulated":
        return _told(None, None, ["delayed enhancement"])
    call = {"name": "Any enhancement", "code": "enhancement", "vessel": None, "phase": None}
    told = {"opinions": [call | report.abnormal.model_dump()]}
    if not research and "simulated" in report.classes.values():
        return told | _told(None, None, ["patterns of enhancement"])
    return told | _told(study.report_json, report.impression)


def _told(
    report_json: bytes | None, impression: str | None, withheld: Sequence[str] = ()
) -> dict[str, Any]:
    report = report_json and orjson.Fragment(report_json)
    return {"impression": impression, "withheld": withheld, "report": report}
