"""The words of an MDE report."""

from collections.abc import Iterator, Sequence

from myopolar.domain.findings import FindingCode
from myopolar.domain.mde import ENHANCED, ISCHAEMIC, MdePattern, SliceReport
from myopolar.domain.report import Finding, Verdict
from myopolar.domain.wording import headline
from myopolar.imaging.mde.nulling import Contrast
from myopolar.inference.manifest import Classes

_UNREADABLE_CAUSES = "noise, ghosts, motion, a wrong inversion time, or no ventricle in short axis"

_FEWEST_SLICES = 5  # at the usual 10 mm, about half a ventricle


def impression(
    verdict: Verdict, slices: Sequence[SliceReport], classes: Classes, of_input: Sequence[Finding]
) -> str:
    """The verdict, what was found, then what could not be excluded."""
    sentences = [headline(verdict)]
    sentences += _found(slices) if verdict == "abnormal" else [_not_found(slices, classes)]
    sentences += (finding.message for finding in of_input if finding.code.doubts_normal)
    if unread := _with(slices, "nondiagnostic"):
        sentences.append(f"Enhancement is not excluded on nondiagnostic {unread}.")
    if len(slices) < _FEWEST_SLICES:
        sentences.append("The slices sent cover only part of the ventricle.")
    if unknown := _unknown(classes):
        sentences.append(f"This model does not look for {unknown} enhancement.")
    return " ".join(sentences)


def findings(slices: Sequence[SliceReport], classes: Classes) -> Iterator[Finding]:
    """What limits the opinion."""
    if unread := _with(slices, "nondiagnostic"):
        message = f"{unread.capitalize()} cannot be read: {_UNREADABLE_CAUSES}."
        yield Finding(code=FindingCode.NONDIAGNOSTIC_SLICES, message=message)
    if len(slices) < _FEWEST_SLICES:
        message = f"The stack has fewer than {_FEWEST_SLICES} slices, so coverage is partial."
        yield Finding(code=FindingCode.PARTIAL_COVERAGE, message=message)
    if unknown := _unknown(classes):
        message = f"The model's training slices had no {unknown} enhancement."
        yield Finding(code=FindingCode.UNTRAINED_PATTERNS, message=message)


def why_unread(patterns: Sequence[MdePattern], wrong_contrast: Contrast | None) -> str:
    """Why a study gets no opinion."""
    if wrong_contrast is None:
        return (
            f"{patterns.count('nondiagnostic')} of {len(patterns)} slices cannot be read: "
            f"{_UNREADABLE_CAUSES}. Send a short-axis late-enhancement stack."
        )
    seen = (
        "it is about as bright as the blood, or brighter"
        if wrong_contrast.dark_blood
        else f"even its darker parts have {wrong_contrast.wall:.0%} of the blood's signal"
    )
    return (
        f"The stack cannot be read, because the wall is not nulled: {seen}. It may be a reference, "
        "T1, T2 or dark-blood image, or have a wrong inversion time. If it is late enhancement, "
        "diffuse disease such as amyloid also looks like this, and a physician must read it."
    )


def _found(slices: Sequence[SliceReport]) -> Iterator[str]:
    seen = [pattern for pattern in ENHANCED if _with(slices, pattern)]
    if not seen:
        suspect = max(slices, key=lambda one: one.enhancement or 0)
        yield (
            "Late enhancement is likely from the slices taken together, although no single slice "
            f"reaches the threshold. Slice {suspect.number} is the most suspect."
        )
        return
    yield f"Late enhancement: {'; '.join(f'{p} on {_with(slices, p)}' for p in seen)}."
    ischaemic = sum(one.pattern in ISCHAEMIC for one in slices)
    if ischaemic == sum(one.pattern in ENHANCED for one in slices):
        yield "The pattern is that of infarction."
    elif ischaemic:
        yield "There are both infarct and non-ischaemic patterns."
    else:
        yield "The pattern is non-ischaemic."


def _not_found(slices: Sequence[SliceReport], classes: Classes) -> str:
    readable = sum(one.pattern != "nondiagnostic" for one in slices)
    what = "late enhancement" + (" of a pattern that the model knows" if _unknown(classes) else "")
    which = "readable " if readable < len(slices) else ""
    count = f"{readable} {which}slices" if readable > 1 else f"one {which}slice"
    return f"No {what} on the {count}."


def _with(slices: Sequence[SliceReport], pattern: MdePattern) -> str:
    numbers = [str(one.number) for one in slices if one.pattern == pattern]
    return f"slice{'s' * (len(numbers) > 1)} {_series(numbers, 'and')}" if numbers else ""


def _unknown(classes: Classes) -> str:
    return _series([pattern for pattern in ENHANCED if pattern not in classes], "or")


def _series(words: Sequence[str], last: str) -> str:
    return f" {last} ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
