"""A webhook's body: a revision has ended, or a report was signed."""

from typing import Any

import orjson

from myopolar.domain.final import Final, FinalSummary
from myopolar.domain.release import Release
from myopolar.domain.report import NOTICE, SIGNED_NOTICE
from myopolar.domain.stored import StoredStudy
from myopolar.reports.sections import CALLS


def webhook_body(
    study: StoredStudy, release: Release | None, withdrawn: Final | None = None
) -> dict[str, Any]:
    """`release` is None for a revision that has no report. It may have `withdrawn` a signed one."""
    facts = ("id", "kind", "revision", "status", "reason", "paired_into")
    data = {name: getattr(study, name) for name in facts}
    data |= orjson.loads(study.identity_json)
    data |= {"preliminary": True, "notice": NOTICE, "replaces": None, "opinions": []}
    data |= {"verdict": None, "impression": None, "withheld": [], "report": None}
    data["final"] = withdrawn and withdrawn.model_dump(include=set(FinalSummary.model_fields))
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


def signed_body(release: Release) -> dict[str, Any]:
    """A version has been signed."""
    assert release.final
    event = "study.amended" if release.final.amends else "study.signed"
    return _with_final(webhook_body(release.study, None), release) | {"type": event}


def new_images_body(study: StoredStudy, standing: Release) -> dict[str, Any]:
    """An event supersedes those before it, so this one repeats the report that still stands."""
    body = _with_final(webhook_body(study, None), standing)
    body["data"]["final"]["new_images"] = True
    return body | {"type": "study.images_changed"}


def _with_final(body: dict[str, Any], release: Release) -> dict[str, Any]:
    final, images = release.final, release.study.images
    assert final
    measured = images and images.model_dump(exclude={"maps": {"__all__": {"values"}}})
    body["data"] |= {
        "preliminary": False,
        "notice": SIGNED_NOTICE,
        "verdict": final.verdict,
        "impression": final.impression,
        "final": final.model_dump(exclude={"signed_by"}) | {"measurements": measured},
    }
    return body


def _opinions(release: Release) -> list[dict[str, Any]]:
    return [
        {"name": o.title, "code": CALLS[o.topic].value, "vessel": o.vessel, "phase": o.phase}
        | o.opinion.model_dump(include={"probability", "positive", "threshold", "provisional"})
        | {"evidence": o.evidence}
        for o in release.outputs
        if o.opinion
    ]
