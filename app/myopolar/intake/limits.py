"""How much input is accepted. Each limit lies well above what real exports bring."""

from dataclasses import dataclass

from myopolar.domain.errors import TooLargeError

MB = 1_000_000


@dataclass(frozen=True, slots=True)
class Limit:
    """The most of one thing, and what to do about having more."""

    most: int
    unit: str
    cure: str

    def check(self, amount: int, subject: str) -> None:
        if amount > self.most:
            raise TooLargeError(
                f"{subject} is past the limit of {self.most:,} {self.unit}. {self.cure}"
            )


_ONE_STUDY = "Send only one study's perfusion reconstructions."
_COARSER = "Send a coarser map."
_PLAIN_PNG = "Save it again as a plain PNG."
_UNPACK = "Unpack it and send the files."
_EXPORT_AGAIN = "Export it again, or leave it out."

UNZIPPED_BYTES = Limit(1000 * MB, "bytes, unzipped", _ONE_STUDY)
FILE_BYTES = Limit(300 * MB, "bytes in an image file or inner zip", _ONE_STUDY)
INNER_ZIP_BYTES = Limit(300 * MB, "bytes that inner zips add to it", _UNPACK)
FILES = Limit(10_000, "files", _ONE_STUDY)
ZIP_ENTRIES = Limit(50_000, "files and folders listed in zips", _ONE_STUDY)
FRAME_ATTRIBUTES = 400  # added to FILE_ATTRIBUTES for each frame that a file describes
FILE_ATTRIBUTES = Limit(
    300_000, f"DICOM attributes, and {FRAME_ATTRIBUTES} more for each frame", _EXPORT_AGAIN
)
USUAL_ITEMS = 50
STUDY_ITEMS = Limit(
    50_000, f"DICOM sequence items, and {USUAL_ITEMS} more for each file and frame", _ONE_STUDY
)
STUDY_FRAMES = Limit(20_000, "frames in enhanced DICOM files", _ONE_STUDY)
STUDY_ATTRIBUTES = Limit(5_000_000, "DICOM attributes", _ONE_STUDY)
NESTING = Limit(3, "zips inside one another", _UNPACK)
VOLUME_VOXELS = Limit(2**26, "voxels in a series", "Export a smaller matrix or fewer gates.")
STUDY_VOXELS = Limit(2**27 + 2**24, "voxels in the series used", _ONE_STUDY)
SERIES = Limit(1000, "DICOM series", _ONE_STUDY)
ENTRIES = Limit(200, "reconstructions, pictures or entries", _ONE_STUDY)
VIEWS = Limit(12, "maps", "Send one map for each phase, position and correction.")
MAP_BYTES = Limit(16 * MB, "bytes of JSON or map files", _COARSER)
MAP_VALUES = Limit(512 * 512, "values in a map", _COARSER)
JSON_VALUES = Limit(VIEWS.most * MAP_VALUES.most + 100_000, "values in JSON", _COARSER)
JSON_PARTS = Limit(50_000, "lists, objects and keys in JSON", "Send only the request.")
TABLE_CELLS = Limit(100_000, "cells in a study's tables", "Send only the maps, or use .npy.")
TABLE_LINES = Limit(10_000, "rows or columns in a table", "Send only the maps, or use .npy.")
PICTURE_BYTES = Limit(64 * MB, "bytes in a picture", "Crop it to the bull's-eye.")
PICTURE_PIXELS = Limit(4096 * 4096, "pixels in a picture", "Crop it to the bull's-eye.")
PICTURE_PARTS = Limit(50_000, "parts of a picture file", _PLAIN_PNG)
PICTURE_PASSES = Limit(200, "scans, profiles or compressed texts in a picture", _PLAIN_PNG)
COHORT_BYTES = Limit(500 * MB, "bytes in a cohort file", "Split it into several files.")
COHORT_COLUMNS = Limit(2000, "columns in a cohort file", "Remove those that are not read.")
COHORT_CELLS = Limit(50_000_000, "cells in a cohort file", "Split it into several files.")
