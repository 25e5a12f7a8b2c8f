"""The kinds of map that a site's evidence holds for."""

import re
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from typing import Self

from myopolar.domain.acquisition import Form, Modality, Phase, Position
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Finding
from myopolar.domain.study import PolarMap

_WORDS = {"form": "kind of input", "attenuation_corrected": "attenuation correction"}


@dataclass(frozen=True, slots=True)
class Protocol:
    """How a map was made. What is not stated matches only what was not stated."""

    phase: Phase
    form: Form
    modality: Modality | None
    tracer: str | None
    attenuation_corrected: bool
    position: Position | None

    @classmethod
    def of(cls, polar: PolarMap) -> Self:
        """As between stress and rest, an unstated correction counts as none."""
        view = polar.acquisition
        tracer = view.tracer and re.sub(r"[\W_]", "", view.tracer.casefold())
        corrected = bool(view.attenuation_corrected)
        return cls(view.phase, polar.form, view.modality, tracer, corrected, view.position)

    def __str__(self) -> str:
        corrected = "corrected" if self.attenuation_corrected else None
        words = self.phase, self.form, self.modality, self.tracer, corrected, self.position
        return " ".join(filter(None, words))


def outside(scope: Collection[Protocol], maps: Iterable[PolarMap]) -> Finding | None:
    """Why a study is outside the scope, if any of its maps is."""
    for protocol in map(Protocol.of, maps):
        if protocol not in scope:
            differences = min((_differences(protocol, fitted) for fitted in scope), key=len)
            return Finding(
                code=FindingCode.OUTSIDE_SCOPE,
                message=f"The {protocol.phase} map is unlike those that this site's model was "
                f"fitted on, in {' and '.join(differences)}. The study was analysed by the "
                "starter, which rests on simulation.",
            )
    return None


def _differences(protocol: Protocol, fitted: Protocol) -> list[str]:
    ours, theirs = asdict(protocol), asdict(fitted)
    return [
        f"{_WORDS.get(name, name)} ({_said(ours[name])} here, {_said(theirs[name])} there)"
        for name in ours
        if ours[name] != theirs[name]
    ]


def _said(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value or "not stated")
