"""The kinds of map that a site's evidence holds for."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

from myopolar.domain.acquisition import Form, Modality, Phase, Position
from myopolar.domain.errors import RefusedError
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Finding
from myopolar.domain.study import PolarMap
from myopolar.domain.tracers import TECHNETIUM, standard_tracer

Names = tuple[str, ...]  # the empty name is "not stated"

CAMERA_UNCHECKED = Finding(
    code=FindingCode.CAMERA_UNCHECKED,
    message="This site's model does not record which camera it was fitted on. Its evidence holds "
    "only if that was this study's camera.",
)


class Equivalents(NamedTuple):
    """Pairs of names that a site declares to be interchangeable."""

    cameras: Sequence[tuple[str, str]] = ()
    tracers: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True, slots=True)
class Protocol:
    """How maps were made. What is not stated matches only what was not stated."""

    phase: Phase
    form: Form
    modality: Modality | None
    tracer: str | None
    attenuation_corrected: bool
    position: Position | None
    cameras: Names | None = None  # any of these. None in a bundle of format 1, which kept none
    other_tracers: Names = ()  # declared to be the same as `tracer`

    @classmethod
    def of(cls, polar: PolarMap) -> Self:
        """As between stress and rest, an unstated correction counts as none."""
        view = polar.acquisition
        how = view.modality, view.tracer, bool(view.attenuation_corrected), view.position
        return cls(view.phase, polar.form, *how, (view.camera or "",))

    @property
    def tracers(self) -> Names:
        return self.tracer or "", *self.other_tracers

    def __str__(self) -> str:
        corrected = "corrected" if self.attenuation_corrected else None
        tracers = _either(self.tracers) if any(self.tracers) else None
        words = self.phase, self.form, self.modality, tracers, corrected, self.position
        return f"{' '.join(filter(None, words))} (camera: {_either(self.cameras or ('any',))})"


def protocols_of(maps: Iterable[PolarMap], same: Equivalents | None = None) -> list[Protocol]:
    """The distinct protocols of a cohort, such that `protocol_for` finds one for each map."""
    same = same or Equivalents()
    spellings: dict[str, str] = {}

    def spelling(name: str) -> str:
        return spellings.setdefault(letters(name), name.strip())

    def tracer_name(name: str) -> str:
        return spelling(standard_tracer(name))

    counts: Counter[Protocol] = Counter()
    for made, count in Counter(map(Protocol.of, maps)).items():
        cameras = _with_equivalents(made.cameras or (), same.cameras, spelling)
        tracer, *others = _with_equivalents(made.tracers, same.tracers, tracer_name)
        pooled = replace(made, tracer=tracer or None, other_tracers=(*others,), cameras=cameras)
        counts[pooled] += count
    for pairs, met, standard in (
        (same.cameras, {name for p in counts for name in p.cameras or ()}, spelling),
        (same.tracers, {name for p in counts for name in p.tracers}, tracer_name),
    ):
        for pair in pairs:
            if standard(pair[0]) not in met:
                raise RefusedError(
                    f"No study was made with {_either(pair)}, which are declared the same. "
                    f"The cohort has {_either(tuple(sorted(met)))}."
                )
    # Bare Tc-99m beside one agent is that agent, and the commoner name stands for both.
    for bare in [protocol for protocol in counts if protocol.tracers == (TECHNETIUM,)]:
        if len(alike := [p for p in counts if not _differences(bare, p)]) == 2:
            del counts[min(alike, key=lambda p: (bool(p.other_tracers), counts[p]))]
    return sorted(counts, key=str)


def protocol_for(polar: PolarMap, protocols: Collection[Protocol]) -> Protocol | None:
    """The one of them that a map was made by."""
    return _closest(Protocol.of(polar), tuple(protocols)) if protocols else None


def outside(scope: Collection[Protocol], maps: Iterable[PolarMap]) -> Finding | None:
    """Why a study is outside the scope, if any of its maps is."""
    for polar in maps:
        if not protocol_for(polar, scope):
            made = Protocol.of(polar)
            differences = min((_differences(made, fitted) for fitted in scope), key=len) or [
                f"tracer ({TECHNETIUM} here, which could be either of two agents there)"
            ]
            return Finding(
                code=FindingCode.OUTSIDE_SCOPE,
                message=f"The {made.phase} map is unlike those that this site's model was "
                f"fitted on, in {' and '.join(differences)}. The study was analysed by the "
                "starter, which rests on simulation.",
            )
    return None


def lacks_cameras(scope: Iterable[Protocol]) -> bool:
    """Whether this scope is from before cameras were recorded, and so admits any."""
    return any(protocol.cameras is None for protocol in scope)


@lru_cache(1024)
def _closest(made: Protocol, protocols: tuple[Protocol, ...]) -> Protocol | None:
    """Format 1 kept each spelling of a tracer apart, so the very spelling comes first."""
    alike = [fitted for fitted in protocols if not _differences(made, fitted)]
    for key in (letters, _tracer_key):
        for fitted in alike:
            if _share(made.tracers, fitted.tracers, key):
                return fitted
    agents = {_tracer_key(fitted.tracers[0]) for fitted in alike}
    return alike[0] if len(agents) == 1 else None


def _differences(made: Protocol, fitted: Protocol) -> list[str]:
    plain = {
        "phase": (made.phase, fitted.phase),
        "kind of input": (made.form, fitted.form),
        "modality": (made.modality, fitted.modality),
        "attenuation correction": [
            "yes" if p.attenuation_corrected else "no" for p in (made, fitted)
        ],
        "position": (made.position, fitted.position),
    }
    unlike: dict[str, tuple[Names, Names]] = {
        name: ((ours or "",), (theirs or "",))
        for name, (ours, theirs) in plain.items()
        if ours != theirs
    }
    if not any(_may_be_one(ours, theirs) for ours in made.tracers for theirs in fitted.tracers):
        unlike["tracer"] = made.tracers, fitted.tracers
    if made.cameras and fitted.cameras and not _share(made.cameras, fitted.cameras, letters):
        unlike["camera"] = made.cameras, fitted.cameras
    return [
        f"{name} ({_either(ours)} here, {_either(theirs)} there)"
        for name, (ours, theirs) in unlike.items()
    ]


def _may_be_one(*tracers: str) -> bool:
    """Many cameras record only the isotope, whichever technetium agent was given."""
    bare, agent = sorted(map(standard_tracer, tracers), key=len)
    if bare == TECHNETIUM and agent in ("Tc-99m sestamibi", "Tc-99m tetrofosmin"):
        return True
    return letters(bare) == letters(agent)


def _with_equivalents(
    names: Names, pairs: Sequence[tuple[str, str]], standard: Callable[[str], str]
) -> Names:
    found = set(map(standard, names))
    for group in [set(map(standard, pair)) for pair in pairs] * len(pairs):  # chains, in any order
        if found & group:
            found |= group
    return tuple(sorted(found))


def _share(ours: Names, theirs: Names, key: Callable[[str], str]) -> bool:
    return not set(map(key, ours)).isdisjoint(map(key, theirs))


def letters(name: str) -> str:
    """What is compared of a name: neither its case nor its spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def _tracer_key(name: str) -> str:
    return letters(standard_tracer(name))


def _either(names: Names) -> str:
    return " or ".join(name or "not stated" for name in names)
