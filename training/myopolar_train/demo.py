"""The simulated patients of `myopolar demo`. It needs no training extra."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from io import BytesIO
from typing import NamedTuple

from pydicom import Dataset, dcmread
from pydicom.uid import generate_uid

from myopolar.domain.submission import Kind
from myopolar_train.simulation.mri.dicom import sample_stack, to_bytes, to_datasets
from myopolar_train.simulation.volumes.defects import Defect
from myopolar_train.simulation.volumes.dicom import to_dicom
from myopolar_train.simulation.volumes.pairs import sample_scans
from myopolar_train.simulation.volumes.scan import beat

_GATES = 8
_ANTERIOR = Defect(radius=0.45, angle_deg=20, along=0.45, across=0.38, depth=0.55)
_INFERIOR_SCAR = Defect(radius=0.68, angle_deg=175, along=0.42, across=0.45, depth=0.8, scar=1)


class DemoStudy(NamedTuple):
    """Files to upload. The patient's name says what was simulated, and no result is stated."""

    kind: Kind
    files: dict[str, bytes]
    signed_as_normal: bool = False


def demo_studies(today: date) -> Iterator[DemoStudy]:
    """In order of arrival, so the last heads the worklist. Each is made when it is asked for."""

    def of(number: int, shows: str, age: int, days_ago: int = 0) -> dict[str, str]:
        day = today - timedelta(days_ago)
        return {
            "PatientID": f"DEMO-{number}",
            "PatientName": f"SIMULATED^{shows}",
            "PatientSex": "M",
            "PatientAge": f"{age:03}Y",
            "AccessionNumber": f"D{number}-{day:%y%m%d}",
            "StudyDate": f"{day:%Y%m%d}",
        }

    earlier = _perfusion(of(1, "New ischaemia", 62, days_ago=730), (), gated=True)
    yield earlier._replace(signed_as_normal=True)
    yield DemoStudy("mde", _filed(to_datasets(sample_stack()), of(5, "Infarct on MRI", 70)))
    yield _perfusion(of(4, "Rest only so far", 55), (), phases=("rest",))
    yield _perfusion(of(3, "Healthy", 48), ())
    yield _perfusion(of(2, "Inferior scar", 71), (_INFERIOR_SCAR,), gated=True)
    yield _perfusion(of(1, "New ischaemia", 64), (_ANTERIOR,), gated=True)


def _perfusion(
    header: Mapping[str, str],
    defects: tuple[Defect, ...],
    gated: bool = False,
    phases: tuple[str, ...] = ("stress", "rest"),
) -> DemoStudy:
    scarred = any(defect.scar for defect in defects)
    scans = sample_scans(defects, beat(_GATES) if gated else None, scarred)
    files = (to_dicom(scan.voxels, phase) for phase, scan in scans.items() if phase in phases)
    return DemoStudy("perfusion", _filed([dcmread(BytesIO(file)) for file in files], header))


def _filed(images: list[Dataset], header: Mapping[str, str]) -> dict[str, bytes]:
    for image in images:
        for keyword, value in header.items():
            setattr(image, keyword, value)
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
            own = [header["AccessionNumber"], image[keyword].value]
            image[keyword].value = generate_uid(entropy_srcs=own)
    return {f"{number}.dcm": to_bytes(image) for number, image in enumerate(images, 1)}
