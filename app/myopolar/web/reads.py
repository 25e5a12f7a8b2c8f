"""The forms in which a clinician records a read or the angiography result."""

from collections.abc import Sequence
from typing import Literal

from fastapi import APIRouter
from fastapi.responses import Response
from pydantic import Field

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import SEGMENTS
from myopolar.domain.caller import Caller
from myopolar.domain.fields import Strict
from myopolar.domain.read import (
    LONGEST_COMMENT,
    SUM_NAMES,
    Angiography,
    Call,
    PerfusionRead,
    PhaseRead,
    Read,
    RecordedPerfusion,
    RecordedRead,
)
from myopolar.domain.scores import ABNORMAL_SUMMED_SCORE, WORST_SCORE
from myopolar.domain.stored import StoredStudy
from myopolar.service import drafts
from myopolar.service.access import may
from myopolar.web.dependencies import PageRequest, ToRead
from myopolar.web.drafts import add_draft_routes, finish

router = APIRouter()

_SCORES = rf"^[0-{WORST_SCORE}]{{{SEGMENTS}}}$"


class ScoresForm(Strict):
    """A phase's scores are one digit a segment. A phase that the study lacks is left out."""

    stress: str | None = Field(None, pattern=_SCORES)
    rest: str | None = Field(None, pattern=_SCORES)
    stress_abnormal: bool = False
    rest_abnormal: bool = False

    def phases(self, call: Call) -> dict[Phase, PhaseRead]:
        """A normal call overrules the ticks, but never the scores."""
        found: dict[Phase, PhaseRead] = {}
        for phase in SUM_NAMES:
            if (digits := getattr(self, phase)) and call != "unreadable":
                scores = [*map(int, digits)]
                abnormal = call != "normal" and getattr(self, f"{phase}_abnormal")
                unscored = abnormal and not any(scores)
                found[phase] = PhaseRead(abnormal=abnormal, scores=None if unscored else scores)
        return found

    def read_as(self, call: Call, comment: str | None = None) -> PerfusionRead:
        decided = call in ("normal", "abnormal")
        said = {"abnormal": call == "abnormal"} if decided else {"undecided": call}
        return PerfusionRead.model_validate({**said, **self.phases(call), "comment": comment})


def score_fields(read: RecordedPerfusion | None) -> dict[str, str]:
    """A read as the fields of a `ScoresForm`."""
    fields: dict[str, str] = {}
    for phase, said in (read.phases if read else {}).items():
        fields[phase] = "".join(map(str, said.scores or ()))
        if said.abnormal:
            fields[f"{phase}_abnormal"] = "on"
    return fields


class _ReadForm(ScoresForm):
    verdict: Call
    comment: str | None = None


class _AngiographyForm(Strict):
    result: Literal["cad", "clear", "low-likelihood"]
    cad_lad: bool = False
    cad_lcx: bool = False
    cad_rca: bool = False

    def read(self) -> Angiography:
        vessels = self.model_dump(exclude={"result"})
        if self.result == "cad":  # with no vessel ticked, which ones is not known
            return Angiography(cad=True, **(vessels if any(vessels.values()) else {}))
        unlikely = self.result == "low-likelihood"
        return Angiography(cad=False, low_likelihood=unlikely, **dict.fromkeys(vessels, False))


def own_read(record: Sequence[RecordedRead], caller: Caller) -> RecordedPerfusion | None:
    """The caller's last read of the study's present images."""
    own = (e for e in reversed(record) if e.reader == caller.name and not e.lapsed)
    return next((entry.perfusion for entry in own if entry.perfusion), None)


def reading(asked: PageRequest, study: StoredStudy) -> dict[str, object]:
    """What read.html needs."""
    service, caller = asked.service, asked.caller
    record = service.reads.of_study(caller, study.id) if may(caller, "read") else []
    mine = own_read(record, caller)
    return {
        "reads": record,
        "mine": mine,
        "mine_lapsed": not mine and any(e.lapsed for e in record if e.reader == caller.name),
        "my_scores": score_fields(mine),
        "drafts": drafts.of_study(service, caller, study.id),
        "ABNORMAL_SUMMED_SCORE": ABNORMAL_SUMMED_SCORE,
        "LONGEST_COMMENT": LONGEST_COMMENT,
        "SUM_NAMES": SUM_NAMES,
    }


@router.post("/studies/{study_id}/read")
def _perfusion(asked: ToRead) -> Response:
    form = asked.parsed(_ReadForm)
    read = Read(perfusion=form.read_as(form.verdict, form.comment))
    entry = asked.service.reads.record(
        asked.caller, asked.study_id, read, asked.revision, once=True
    )
    # If other images came while these were read, the reader stays to see them.
    onwards = "next" in asked.request.query_params and not entry.lapsed
    return finish(asked, "read", then=f"/next?after={asked.study_id}" if onwards else None)


@router.post("/studies/{study_id}/angiography")
def _angiography(asked: ToRead) -> Response:
    read = Read(angiography=asked.parsed(_AngiographyForm).read())
    asked.service.reads.record(asked.caller, asked.study_id, read, asked.revision, once=True)
    return finish(asked, "angiography")


add_draft_routes(router, "read", _ReadForm)
add_draft_routes(router, "angiography", _AngiographyForm)
