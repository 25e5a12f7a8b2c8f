"""The DICOM files of a PACS export, by accession number."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from pydicom.uid import MediaStorageDirectoryStorage
from tqdm import tqdm

from myopolar.cohorts.log.matching import Known
from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.submission import Upload
from myopolar.intake import limits
from myopolar.intake.archives import ZIP_MAGIC, Member, is_system_file, unpack
from myopolar.intake.dicom.header import read_header, text
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.file_types import file_type
from myopolar_train.core.cases import LeftOut

_LEADING_BYTES = 132


class PacsExport:
    """Only headers are read until a study is asked for. Folders and zips may mix studies."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._members = lru_cache(1)(self._open)
        self.places: dict[str, list[tuple[Path, int]]] = defaultdict(list)
        self.known: dict[Known, None] = {}
        self.unreadable: list[LeftOut] = []
        paths = (p.relative_to(folder) for p in sorted(folder.rglob("*")) if p.is_file())
        files = [path for path in paths if not is_system_file(path.as_posix())]
        for path in tqdm(files, "Indexing", unit="file", disable=None):
            try:
                self._index(path)
            except (RefusedError, TooLargeError, OSError) as fault:
                self.unreadable.append(LeftOut(path.as_posix(), "refused", str(fault)))
        if not self.places:
            raise RefusedError(f"{folder} holds no readable DICOM. Give the export's folder.")

    def uploads(self, accession: str, phase: Phase | None = None) -> list[Upload]:
        """One accession's files."""
        members: Iterable[Member] = (self._members(p)[n] for p, n in self.places[accession])
        uploads, total_bytes = [], 0
        for member in members:
            total_bytes += member.size
            limits.UNZIPPED_BYTES.check(total_bytes, accession)
            uploads.append(Upload(member.name, member.read(limits.FILE_BYTES), phase))
        return uploads

    def _index(self, path: Path) -> None:
        for number, member in enumerate(self._members(path)):
            if file_type(member) == "dicom":
                header = read_header(member)
                if header.sop_class != MediaStorageDirectoryStorage:
                    study = f"(no accession: {text(header.dataset, 'StudyInstanceUID')})"
                    accession = text(header.dataset, "AccessionNumber") or study
                    self.places[accession].append((path, number))
                    identity = identity_of(header.dataset)
                    # Without a date, the patient's CT of the same day is not taken for the study.
                    if text(header.dataset, "Modality") not in ("NM", "PT"):
                        identity = identity.model_copy(update={"study_date": None})
                    self.known[Known(accession, identity)] = None

    def _open(self, path: Path) -> list[Member]:
        file, name = self._folder / path, path.as_posix()

        def head(most: int) -> bytes:
            with file.open("rb") as stream:
                return stream.read(most)

        whole = Member(name, file.stat().st_size, None, head(_LEADING_BYTES), head)
        if not whole.leading.startswith(ZIP_MAGIC):
            return [whole]
        if whole.size > limits.UNZIPPED_BYTES.most:
            raise TooLargeError(f"{name} is too large to read as a zip. Unzip it first.")
        return unpack([Upload(name, head(whole.size))])
