"""The nuclear studies that a PACS has in a range of dates, and which of their series to fetch.

A series is passed over only on what the PACS says of it. Where it says too little, it is fetched.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from pydicom import Dataset

from myopolar.domain.submission import Upload
from myopolar.exchange.archive.ranges import Census, Listed, Span
from myopolar.exchange.archive.retrieval import Answers, Pacs
from myopolar.intake import limits
from myopolar.intake.dicom.header import header_of, text, texts
from myopolar.intake.dicom.instance import why_not_analysed
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.dicom.perfusion import is_typed_unreconstructed, why_another_kind
from myopolar.jobs.assembly.revisions import digest_of
from myopolar.service.importing import Offer, PastStudy, Summary, UnfetchedError

_NUCLEAR = ("NM", "PT")
_MAY_BE_NUCLEAR = (*_NUCLEAR, "ST", "OT", "")
_COUNT = "NumberOfSeriesRelatedInstances"
_OF_STUDY = ("StudyInstanceUID", "PatientID", "StudyDescription", "NumberOfStudyRelatedSeries")
_MONTH, _BUSY_MONTH = 31, 2000  # days, and studies
_QUIET_ENDS = (0x0000, 0xFE00)  # success, and "cancelled"
_OF_SERIES = ("SeriesInstanceUID", "Modality", "SeriesDescription", "BodyPartExamined", _COUNT)


def studies_at(
    pacs: Pacs, first: date, last: date, summary: Summary, tick: Callable[[], object]
) -> list[PastStudy]:
    """Calls `tick` for each query."""

    nuclear: dict[str, Dataset] = {}
    others: set[str] = set()

    def ask(modality: str, span: Span) -> Listed:
        tick()
        answers = pacs.find("STUDY", ModalitiesInStudy=modality, **_asking(_OF_STUDY), **span.keys)
        uids = {text(answer, "StudyInstanceUID"): answer for answer in answers.found}
        for uid, answer in uids.items():
            if text(answer, "ModalitiesInStudy") and not _is_nuclear(answer):
                others.add(uid)
            elif uid:
                nuclear[uid] = answer
        return Listed({*uids}, answers.status)

    census, whole = Census(), Span(first, last)
    filters = _filters_soundly(pacs, next(whole.by(_MONTH)))
    for span in whole.by(1 if filters else _MONTH):
        for modality in _NUCLEAR if filters else ("",):  # not every PACS takes a list
            census.take(partial(ask, modality), span)
    summary.passed_over["study", "has no SPECT or PET"] += len(others)
    for day in sorted(census.cut_short):
        summary.incomplete = True
        summary.problems.append(
            f"The PACS has more studies of {day} than it will list. Raise its limit on answers."
        )
    summary.problems += [
        f"The PACS listed {count} studies of {day} that no time of day tells apart. "
        f"If it gives at most {count} answers, it may have more."
        for day, count in sorted(census.doubtful.items())
    ]
    identities = {uid: identity_of(answer) for uid, answer in nuclear.items()}
    return [
        PastStudy(uid, who.patient.id, who.study_date, _Study(pacs, summary, nuclear[uid]).offer)
        for uid, who in identities.items()
    ]


def _is_nuclear(study: Dataset) -> bool:
    return not {*_NUCLEAR, "ST"}.isdisjoint(texts(study, "ModalitiesInStudy"))


def _filters_soundly(pacs: Pacs, month: Span) -> bool:
    """Whether the PACS can be left to pick out a day's nuclear studies.

    Orthanc caps the matches by date, then drops other modalities, and calls that a success. No
    count shows it. So a PACS lists every study, unless it gives many answers or owns up to a cap.
    """
    found, status = pacs.find("STUDY", _BUSY_MONTH, StudyInstanceUID="", **month.keys)
    return len(found) == _BUSY_MONTH or status not in _QUIET_ENDS


@dataclass(slots=True)
class _Study:
    pacs: Pacs
    summary: Summary
    listed: Dataset
    _unreconstructed: list[dict[str, str]] = field(default_factory=list)
    _bytes: int = 0

    def offer(self) -> Offer:
        own = {"StudyInstanceUID": text(self.listed, "StudyInstanceUID")}
        answers = self.pacs.find("SERIES", **own, **_asking((*_OF_SERIES, "ProtocolName")))
        stated = text(self.listed, "NumberOfStudyRelatedSeries")
        series = sorted((text(s, "SeriesInstanceUID"), text(s, _COUNT)) for s in answers.found)
        listing = digest_of((stated, series))
        if not _are_all(answers, stated):
            return Offer(listing, partial(self.pacs.move, "STUDY", **own), list)
        return Offer(listing, partial(self._files, own, answers.found), self._projections)

    def _files(self, own: dict[str, str], series: Sequence[Dataset]) -> Iterator[Upload]:
        for one in series:
            keys = own | {"SeriesInstanceUID": text(one, "SeriesInstanceUID")}
            if reason := self._why_not(one, keys):
                self.summary.passed_over["series", reason] += 1
            else:
                yield from self._move(keys)

    def _projections(self) -> Iterator[Upload]:
        for keys in self._unreconstructed:
            yield from self._move(keys)

    def _move(self, keys: dict[str, str]) -> list[Upload]:
        files = self.pacs.move("SERIES", **keys)
        self._bytes += sum(len(file.data) for file in files)
        limits.UNZIPPED_BYTES.check(self._bytes, "The study")
        return files

    def _why_not(self, series: Dataset, keys: dict[str, str]) -> str | None:
        if (modality := text(series, "Modality")) not in _MAY_BE_NUCLEAR:
            return f"is not SPECT or PET ({modality})"
        series.StudyDescription = text(self.listed, "StudyDescription")
        if reason := why_another_kind(series):
            return reason
        images = self.pacs.find("IMAGE", **keys, SOPInstanceUID="", ImageType="")
        if modality == "PT":
            return self._why_not_by_a_slice(images.found, keys)
        if _are_all(images, text(series, _COUNT)) and all(
            map(is_typed_unreconstructed, images.found)
        ):
            self._unreconstructed.append(keys)
            return "holds projections or planar images, not a reconstruction"
        return None

    def _why_not_by_a_slice(self, slices: Sequence[Dataset], keys: dict[str, str]) -> str | None:
        """Most PET is oncology's, and no query tells the tracer. One slice does."""
        if len(slices) > 1 and (first := text(slices[0], "SOPInstanceUID")):
            with suppress(UnfetchedError):  # the series is then asked for whole
                file = self.pacs.move("IMAGE", **keys, SOPInstanceUID=first)[0]
                return why_not_analysed(header_of(file))
        return None


def _asking(keywords: Sequence[str]) -> dict[str, str]:
    return dict.fromkeys(keywords, "")


def _are_all(answers: Answers, stated: str) -> bool:
    """These queries can be capped too."""
    least = int(stated) if stated.isdecimal() else 0
    return not answers.status and len(answers.found) >= max(least, 1)
