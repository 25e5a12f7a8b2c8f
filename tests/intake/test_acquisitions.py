"""No acquisition is dropped in silence, and no image stands for both phases."""

import string

import numpy as np
import pytest
from pydicom import uid

from myopolar.domain.errors import RefusedError
from myopolar.intake import perfusion
from myopolar.intake.errors import UnknownPhaseError
from myopolar.settings import load_settings
from tests.intake.exports import (
    COUNTS,
    OBLIQUE,
    arrived,
    compressed,
    inspect,
    other_counts,
    read,
    spect,
    submit,
)

OTHER = other_counts(1)
GATES = np.stack([OTHER + gate for gate in range(4)])
TIMES = [(None, None), ("100000", "100000"), ("100000", "140000"), ("100000", None)]
SUFFIXES = ["Delayed", "2", "repeat", "tardif", "4h", "adenosine", "PROCUB", "prone"]


def views(study):
    return {volume.acquisition.view for volume in study.volumes}


def holds(study, counts):
    return any(v.summed and np.array_equal(v.summed.counts, counts) for v in study.volumes)


@pytest.mark.parametrize("seed", range(80))
def test_a_second_acquisition_is_read_or_asked_about_or_named(seed):
    rng = np.random.default_rng(seed)
    unknown = "".join(rng.choice([*string.ascii_uppercase], 7))
    phase = rng.choice(["Stress", "EFFORT", "STOMO", "EFOR"])
    suffix = rng.choice([*SUFFIXES, unknown, unknown])
    label = rng.choice([f"{phase} {suffix}", f"{phase}_{suffix}", unknown], p=[0.4, 0.4, 0.2])
    earlier, later = TIMES[seed % 4]
    series = {"SeriesInstanceUID": "1.2"} if rng.random() < 0.3 else {}
    files = {
        "first": spect(str(phase), COUNTS, AcquisitionTime=earlier, SeriesNumber=1, **series),
        "second": spect(str(label), OTHER, AcquisitionTime=later, SeriesNumber=2, **series),
        "rest": spect("Rest", AcquisitionTime=rng.choice([earlier, "080000"])),
    }
    files = {name: files[name] for name in rng.permutation([*files])}
    study = perfusion.read(arrived(files))
    assert holds(study, COUNTS)
    if label.endswith(("PROCUB", "prone")):
        assert holds(study, OTHER)
        assert views(read(files)) == views(study) >= {("stress", "prone", None)}
        assert not study.findings
    else:
        (finding,) = study.findings
        assert finding.code.doubts_normal
        assert f"second ({label})" in finding.message
        with pytest.raises(RefusedError, match="second"):
            inspect(files)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (spect(AcquisitionTime="100000"), spect(counts=OTHER, AcquisitionTime="100500")),
        (spect(AcquisitionDate="20240101"), spect(counts=OTHER, AcquisitionDate="20240102")),
        (spect(SeriesNumber=1), spect(counts=OTHER, SeriesNumber=2)),
        (spect("Stress SA", COUNTS, OBLIQUE), spect("Stress Delayed", OTHER)),
        (spect("Stress gated", GATES), spect("Stress Delayed")),
        (spect("Stress", GATES, AcquisitionTime="100000"), spect(AcquisitionTime="140000")),
        (spect("Stress NC"), spect("Stress Delayed AC", OTHER)),
        (spect("Rest"), spect("Redistribution", OTHER)),
        (spect("Stress ED"), spect("Stress ES", OTHER)),
    ],
)
def test_the_later_of_two_acquisitions_never_replaces_the_first(first, second):
    with pytest.raises(RefusedError, match=r"IM1.*another \w+ acquisition than IM0"):
        inspect([first, second])
    inspection = perfusion.inspect(arrived([first, second]))
    assert [*inspection.used_files] == ["IM0"]
    assert [finding.code for finding in inspection.findings] == ["series-left-out"]


def test_the_caller_can_say_what_the_second_acquisition_is():
    files = [spect(), spect("Stress Delayed", OTHER)]
    study = read(files, maps=[{"file": "IM1", "phase": "rest"}])
    assert views(study) == {("stress", None, None), ("rest", None, None)}


def test_an_unlabelled_acquisition_beside_both_phases_is_asked_about():
    with pytest.raises(UnknownPhaseError) as caught:
        inspect([spect(), spect("Rest"), spect("Tomo", OTHER), spect("SA", OTHER + 1, OBLIQUE)])
    assert caught.value.names == ("IM2",)


def test_a_faulty_acquisition_beside_a_sound_one_is_named():
    (finding,) = inspect([spect(), spect("Stress prone", OTHER, orientation=())]).findings
    assert (finding.code, "IM1" in finding.message) == ("series-left-out", True)


@pytest.mark.parametrize("time", [None, "100000"])
@pytest.mark.parametrize(
    "labels",
    [
        ("STRESS_IRNC", "STRESS_FBP", "STRESS_IRNC_SA", "STRESS_IRACRR"),
        ("Stress [Recon - NoAC]", "Stress [Recon - AC ]", "Stress Short Axis [Reoriented]"),
        ("Stress Tc99m MIBI OSEM 4i8s", "Stress MC", "Cedars QPS Stress SAX"),
    ],
)
def test_reconstructions_of_one_acquisition_raise_no_doubt(labels, time):
    files = [
        spect(label, other_counts(seed), OBLIQUE, AcquisitionTime=time)
        for seed, label in enumerate(labels)
    ]
    files.append(spect("Stress IQ-Gated 8 bins", GATES, AcquisitionTime=time))
    assert {finding.code for finding in read(files).findings} <= {"series-chosen"}


def test_a_site_adds_its_own_words(monkeypatch):
    labels = ["S1", "S1_Mage", "s-2 DÄMPF", "S2 Dampf Klar", "DELAY BL"]
    files = [spect(label, other_counts(seed)) for seed, label in enumerate(labels)]
    with pytest.raises(UnknownPhaseError):
        inspect(files)
    words = "S1=stress, S2=rest, mage=prone, dämpf=corrected, klar=processing, DELAY BL=rest+prone"
    monkeypatch.setenv("MYOPOLAR_LABEL_WORDS", words)
    assert views(read(files)) == {
        ("stress", None, None),
        ("stress", "prone", None),
        ("rest", None, True),
        ("rest", "prone", None),
    }


@pytest.mark.parametrize("words", ["S1", "S1=strained", "=rest"])
def test_a_wrong_word_stops_the_start(words, monkeypatch):
    monkeypatch.setenv("MYOPOLAR_LABEL_WORDS", words)
    with pytest.raises(RefusedError, match="label_words"):
        load_settings()


def test_images_that_differ_in_one_pixel_are_not_the_same():
    other = COUNTS.copy()
    other.flat[3] += 1  # between the bytes that are compared first
    assert len(perfusion.read(submit([spect(), spect("Rest", other)])).volumes) == 2


def test_one_image_cannot_be_both_phases():
    with pytest.raises(RefusedError, match=r"IM0.*IM1.*identical pixels"):
        inspect([spect(), spect("Rest", COUNTS)])
    with pytest.raises(RefusedError, match="identical pixels"):
        perfusion.read(submit([spect(), compressed(spect("Rest", COUNTS), uid.RLELossless)]))
