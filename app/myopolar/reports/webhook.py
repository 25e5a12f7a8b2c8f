"""A webhook's body: a revision has ended."""

from typing import Any

import orjson

from myopolar.domain.release import Release
from myopolar.domain.report import NOTICE
from myopolar.domain.stored import StoredStudy
from myopolar.reports.sections import CALLS


def webhook_body(study: StoredStudy, release: Release | None) -> dict[str, Any]:
    """`release` is None for a revision that has no report."""
    facts = ("id", "kind", "revision", "status", "reason", "paired_into")
    data = {name: getattr(study, name) for name in facts}
    data |= orjson.loads(study.identity_json)
    data |= {"preliminary": True, "notice": NOTICE, "replaces": None, "opinions": []}
    data |= {"verdict": None, "impression": None, "withheld": [], "report": None}
    if release:
        report_json = release.study.report_json
        data |= {
            "replaces": release.replaces[-1].revision if release.replaces else None,
            "verdict": release.conclusion,
            "opinions": _opinions(release),
            "impression": release.impression or None,
            "withheld": release.withheld,
            "report": report_json and orjson.Fragment(report_json),
        }
    return {"type": f"study.{study.status}", "timestamp": study.updated_at, "data": data}


def _opinions(release: Release) -> list[dict[str, Any]]:
    return [
        {"name": o.title, "code": CALLS[o.topic].value, "vessel": o.vessel, "phase": o.phase}
        | o.opinion.model_dump(include={"probability", "positive", "threshold", "provisional"})
        | {"evidence": o.evidence}
        for o in release.outputs
        if o.opinion
    ]
