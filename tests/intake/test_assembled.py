"""Studies that came image by image, with no caller to ask."""

import itertools

import numpy as np
import pytest

from myopolar.domain.errors import RefusedError
from myopolar.domain.findings import FindingCode
from myopolar.intake import perfusion
from tests.intake.exports import COUNTS, OBLIQUE, arrived, other_counts, pet, read, spect

STRESS = spect(AcquisitionTime="100000")
OTHER = other_counts(1)


def outcome(files):
    inspection = perfusion.inspect(arrived(files))
    return inspection.used_files, inspection.findings


@pytest.mark.parametrize(
    ("late", "cure"),
    [
        (spect("Tomo", OTHER), "Label it"),
        (spect("SA", OTHER, OBLIQUE, AcquisitionTime="140000"), "Label it"),
        (spect("Rest", OTHER, ImageID="Stress"), "Label it"),
        (spect("Rest", OTHER, orientation=()), "Export the transaxial"),
        (spect("Rest", OTHER, PixelData=b"\0\0"), "Export it again"),
        (spect("Rest", OTHER, PixelData=None), "Export it again"),
        (spect("Rest", OTHER, Rows=4096, Columns=4096), "voxels"),
        (pet()[0], "Send the whole series"),
    ],
)
def test_a_series_that_cannot_be_used_is_named_and_the_rest_is_read(late, cure):
    used, (finding,) = outcome({"first": STRESS, "late": late})
    assert used == {"first": "stress"}
    assert finding.code is FindingCode.SERIES_LEFT_OUT
    assert finding.code.doubts_normal
    assert "late (" in finding.message
    assert cure in finding.message
    assert len(perfusion.read(arrived({"first": STRESS, "late": late})).volumes) == 1
    with pytest.raises(RefusedError, match="late"):
        outcome({"late": late})


@pytest.mark.parametrize(
    "late",
    [
        spect("Stress SA", OTHER, OBLIQUE, AcquisitionTime="100000"),
        spect("Stress HLA", OTHER, (), AcquisitionTime="100000"),
        spect("Short axis", OTHER, OBLIQUE, AcquisitionTime="100000"),
        spect("", OTHER, OBLIQUE),
        spect("Tomo"),
    ],
)
def test_a_late_reslice_or_copy_changes_nothing(late):
    assert outcome({"first": STRESS, "late": late}) == ({"first": "stress"}, ())


@pytest.mark.parametrize("uids", [("1.2.10", "1.2.9"), ("1.2.9", "1.2.10")])
def test_a_correction_wins_by_its_clock_and_then_by_its_arrival(uids):
    def versions(*times):
        return {
            name: spect(counts=counts, SeriesInstanceUID="1.2", SOPInstanceUID=uid, ContentTime=t)
            for name, counts, uid, t in zip(uids, (COUNTS, OTHER), uids, times, strict=True)
        }

    assert [*outcome(versions(None, None))[0]] == [uids[1]]
    assert [*outcome(versions("1200", None))[0]] == [uids[1]]
    assert [*outcome(versions("1200", "115959"))[0]] == [uids[0]]
    uploaded = read(versions("1200", "120001"))
    np.testing.assert_array_equal(uploaded.volumes[0].summed.counts, OTHER)


@pytest.mark.parametrize("slices", [slice(3, 4), slice(None)])
def test_corrected_pet_slices_replace_the_first(slices):
    corrected = pet(counts=OTHER, DerivationDescription="corrected")[slices]
    expected = COUNTS.copy()
    expected[slices] = OTHER[slices]
    (volume,) = perfusion.read(arrived([*pet(), *corrected])).volumes
    np.testing.assert_array_equal(volume.summed.counts, expected * np.arange(1, 9)[:, None, None])


def test_an_image_that_is_sent_again_whole_settles_its_fault():
    broken, mended = spect("Rest", OTHER, orientation=()), spect("Rest", OTHER)
    assert not outcome([STRESS, broken, mended])[1]
    assert outcome([STRESS, mended, broken])[1][0].code is FindingCode.SERIES_LEFT_OUT


def test_a_late_reslice_of_a_prone_image_is_not_taken_for_supine():
    files = {"a": STRESS, "b": spect("Stress prone", OTHER, AcquisitionTime="103000")}
    for label in ("Stress SA", "SA"):
        late = spect(
            label, other_counts(2), OBLIQUE, AcquisitionTime="103000", PatientPosition="FFS"
        )
        assert outcome(files | {"late": late}) == outcome(files)


def test_the_order_of_arrival_changes_nothing_else():
    files = {"a": STRESS, "b": spect("Tomo", OTHER), "c": spect("Rest", other_counts(2), ())}
    files["d"] = spect("Tomo", other_counts(3))
    for order in itertools.permutations(files):
        assert outcome({name: files[name] for name in order}) == outcome(files)
