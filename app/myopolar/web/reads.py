"""The forms in which a clinician records a read or the angiography result."""

from typing import Literal

from pydantic import Field
from starlette.responses import Response

from myopolar.domain.anatomy import SEGMENTS
from myopolar.domain.fields import Strict
from myopolar.domain.read import Angiography, PerfusionRead, PhaseRead, Read
from myopolar.web.rendering import go_to
from myopolar.web.routing import PageRequest, route

_SCORES = rf"^[0-4]{{{SEGMENTS}}}$"


class _ReadForm(Strict):
    """A phase's scores are one digit a segment. A phase that the study lacks is left out."""

    verdict: Literal["normal", "abnormal", "scored"]
    stress: str | None = Field(None, pattern=_SCORES)
    rest: str | None = Field(None, pattern=_SCORES)
    stress_abnormal: bool = False
    rest_abnormal: bool = False

    def read(self) -> PerfusionRead:
        stress = self._phase(self.stress, self.stress_abnormal)
        rest = self._phase(self.rest, self.rest_abnormal)
        abnormal = self.verdict == "abnormal" or any(p and p.abnormal for p in (stress, rest))
        return PerfusionRead(abnormal=abnormal, stress=stress, rest=rest)

    def _phase(self, digits: str | None, abnormal: bool) -> PhaseRead | None:
        if digits is None:
            return None
        if self.verdict == "normal":
            return PhaseRead(abnormal=False, scores=[0] * SEGMENTS)
        scores = [*map(int, digits)]
        return PhaseRead(abnormal=abnormal, scores=scores if any(scores) or not abnormal else None)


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


def _perfusion(asked: PageRequest) -> Response:
    return _record(asked, Read(perfusion=asked.parsed(_ReadForm).read()))


def _angiography(asked: PageRequest) -> Response:
    return _record(asked, Read(angiography=asked.parsed(_AngiographyForm).read()))


def _record(asked: PageRequest, read: Read) -> Response:
    asked.service.reads.record(asked.caller, asked.study_id, read, asked.revision)
    return go_to(asked.request, f"/studies/{asked.study_id}")


ROUTES = [
    route("POST", "/studies/{study_id}/read", _perfusion, "read"),
    route("POST", "/studies/{study_id}/angiography", _angiography, "read"),
]
