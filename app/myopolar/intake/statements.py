"""Lay the caller's statements over what files say of themselves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Finding
from myopolar.intake.request import MapEntry, StudyRequest

_TELLING_APART = ("phase", "position", "attenuation_corrected")


@dataclass(slots=True, eq=False)
class Source:
    """One image. `facts` starts as what it says of itself, and ends with statements applied."""

    name: str
    facts: dict[str, Any]
    aliases: Sequence[str] = ()  # its files' names and its series' UID
    upload_phase: Phase | None = None
    own: dict[str, Any] = field(default_factory=dict)  # stated beside its data, so never overridden

    @property
    def phase(self) -> Phase | None:
        return self.facts.get("phase")


class Statements:
    """A request's statements, applied from the most general to the most particular."""

    def __init__(self, request: StudyRequest, only_file: str | None = None) -> None:
        self._general = request.stated()
        self._entries = [(i, entry) for i, entry in enumerate(request.maps) if not entry.has_data]
        if only_file and len(request.maps) == len(self._entries) == 1 and not request.maps[0].file:
            self._entries = [(0, request.maps[0].model_copy(update={"file": only_file}))]
        self._unmatched = dict(self._entries)
        self.findings: list[Finding] = []

    def names(self, file: str) -> bool:
        """Whether an entry singles out this file or a map in it, and not its folder or zip."""
        named = (entry.file for _, entry in self._entries if entry.file)
        return any(f"/{file}".endswith(f"/{one}") or one.startswith(f"{file}, ") for one in named)

    def apply(self, sources: Sequence[Source]) -> None:
        """Settle the phase first, because entries without a file select by it."""
        before = [source.phase for source in sources]
        for stated, covered in self._layers(sources, by_phase=False):
            if "phase" in stated:
                _state("phase", stated["phase"], covered)
        for stated, covered in self._layers(sources, by_phase=True):
            for name in stated.keys() - {"phase"}:
                _state(name, stated[name], covered)
        for source, said in zip(sources, before, strict=True):
            source.facts |= source.own
            if said and said != source.phase:
                message = f"{source.name} is labelled {said}, but the request says {source.phase}."
                self.findings.append(Finding(code=FindingCode.PHASE_OVERRIDDEN, message=message))

    def check_all_applied(self) -> None:
        """Refuse an entry that would otherwise be ignored."""
        for index, entry in self._unmatched.items():
            if entry.file:
                raise RefusedError(
                    f"maps[{index}] names {entry.file}, which is not among the usable files. "
                    "Upload it, or correct the name."
                )
            raise RefusedError(
                f"maps[{index}] has no data, and no {entry.phase or 'other'} image was sent. Give "
                "it `values` or `segments`, or name an uploaded `file`."
            )

    def _layers(
        self, sources: Sequence[Source], *, by_phase: bool
    ) -> Iterator[tuple[dict[str, Any], Sequence[Source]]]:
        yield self._general, sources
        for phase in ("stress", "rest"):
            yield {"phase": phase}, [s for s in sources if s.upload_phase == phase]
        # The entry that covers fewer images is the more particular: a file, not its folder.
        layers = [(i, entry, _covered(entry, sources)) for i, entry in self._entries]
        for index, entry, covered in sorted(layers, key=lambda x: (bool(x[1].file), -len(x[2]))):
            if covered and (entry.file or by_phase):
                self._unmatched.pop(index, None)
                yield entry.stated(), covered
        for source in sources:
            yield source.own, [source]


def _covered(entry: MapEntry, sources: Sequence[Source]) -> list[Source]:
    if not entry.file:
        return [source for source in sources if entry.phase in (None, source.phase)]
    exact = [source for source in sources if entry.file in source.aliases]
    part = f"/{entry.file.strip('/')}/"
    return exact or [s for s in sources if any(part in f"/{alias}/" for alias in s.aliases)]


def _state(name: str, value: object, covered: Sequence[Source]) -> None:
    """Override one fact, unless it is what tells these images apart: then only fill the gaps."""
    scopes = [None if name == "phase" else source.phase for source in covered]
    said = defaultdict(set)
    if name in _TELLING_APART:
        for source, scope in zip(covered, scopes, strict=True):
            said[scope].add(source.facts.get(name))
    for source, scope in zip(covered, scopes, strict=True):
        if name not in source.facts or len(said[scope]) < 2:
            source.facts[name] = value
