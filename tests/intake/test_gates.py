"""However gates or time frames are filed, they are read in order or refused."""

import numpy as np
import pytest

from myopolar.domain.errors import RefusedError
from myopolar.intake import perfusion
from tests.intake.exports import COUNTS, arrived, enhanced_pet, item, pet, read, spect, submit

GATES = np.stack([COUNTS + gate for gate in range(8)])
GATED = ["ORIGINAL", "PRIMARY", "RECON GATED TOMO", "EMISSION"]
UNGATED = ["ORIGINAL", "PRIMARY", "RECON TOMO", "EMISSION"]
CLOCKS = {
    "index": lambda g, _: {"FrameContentSequence": [item(TemporalPositionIndex=g + 1)]},
    "dimension": lambda g, s: {"FrameContentSequence": [item(DimensionIndexValues=[g + 1, s + 1])]},
    "delay": lambda g, _: {
        "CardiacSynchronizationSequence": [item(NominalCardiacTriggerDelayTime=g * 100.0)]
    },
    "phase": lambda g, _: {
        "CardiacSynchronizationSequence": [item(NominalPercentageOfCardiacPhase=g * 12.5)]
    },
}


def frames(clock, gates=range(8)):
    return [(GATES[g, s], s, CLOCKS[clock](g, s)) for g in gates for s in range(8)]


def shuffled(things, seed):
    return [things[index] for index in np.random.default_rng(seed).permutation(len(things))]


def nuclear(gate, label="Stress", **attributes):
    attributes = {"ImageType": GATED, "SeriesInstanceUID": "1.2"} | attributes
    return spect(label, GATES[gate], **attributes)


def concatenation(seed):
    mixed = shuffled(frames("index"), seed)
    return [
        enhanced_pet(
            mixed[start : start + 21],
            kind="CARDIAC_GATED",
            SeriesInstanceUID="1.2",
            ConcatenationUID="1.3",
            InConcatenationNumber=start // 21 + 1,
            InConcatenationTotalNumber=4,
        )
        for start in range(0, 64, 21)
    ]


def slices(gate):
    kind = ["GATED", "IMAGE"]
    own = {"SeriesType": kind, "TriggerTime": gate * 100, "SeriesInstanceUID": f"1.2.{gate}"}
    files = pet(counts=GATES[gate], **own)
    for file in files:
        file.RescaleSlope = 1
    return files


GATE_BY_GATE = {
    "slot": lambda g: [nuclear(g, TimeSlotVector=[g + 1] * 8, NumberOfTimeSlots=8)],
    "slot, no type": lambda g: [nuclear(g, ImageType=UNGATED, TimeSlotVector=[g + 1] * 8)],
    "trigger": lambda g: [nuclear(g, TriggerTime=g * 100, NumberOfTimeSlots=1)],
    "number": lambda g: [nuclear(g, InstanceNumber=g + 1, TimeSlotVector=[1] * 8)],
    "label": lambda g: [
        nuclear(g, f"Stress gate {g + 1}", ImageType=UNGATED, SeriesInstanceUID=f"1.2.{g}")
    ],
    "enhanced": lambda g: [enhanced_pet(frames("index", [g]), kind="GATED", SeriesInstanceUID="1")],
    "enhanced series": lambda g: [
        enhanced_pet(frames("delay", [g]), kind="GATED", SeriesInstanceUID=f"1.{g}")
    ],
    "slices": slices,
}
FRAME_BY_FRAME = {
    "number": lambda t: nuclear(t, ImageType=UNGATED, InstanceNumber=t + 1),
    "time": lambda t: nuclear(t, ImageType=UNGATED, AcquisitionTime=f"100{t}00"),
    "reference": lambda t: nuclear(t, ImageType=UNGATED, FrameReferenceTime=t * 10_000),
    "label": lambda t: nuclear(
        t, f"Stress frame {t + 1}", ImageType=UNGATED, SeriesInstanceUID=f"1.2.{t}"
    ),
    "enhanced": lambda t: enhanced_pet(frames("index", [t]), kind="DYNAMIC", SeriesInstanceUID="1"),
    "breath": lambda t: enhanced_pet(
        frames("index", [t]), kind="RESP_GATED", SeriesInstanceUID="1"
    ),
}


def assert_gates(submission):
    study = perfusion.read(submission)
    (volume,) = study.volumes
    assert volume.summed is None
    assert not study.findings
    np.testing.assert_array_equal(volume.gated.counts, GATES)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("clock", CLOCKS)
def test_enhanced_gates_follow_whichever_clock_is_stated(clock, seed):
    assert_gates(submit([enhanced_pet(shuffled(frames(clock), seed), kind="CARDIAC_GATED")]))


def test_gates_that_nothing_orders_are_refused():
    unordered = [(pixels, index, {}) for pixels, index, _ in frames("index")]
    with pytest.raises(RefusedError, match="nothing puts in order"):
        read([enhanced_pet(unordered, kind="CARDIAC_GATED")])


@pytest.mark.parametrize("send", [submit, arrived])
@pytest.mark.parametrize("filing", GATE_BY_GATE)
def test_a_file_for_each_gate_is_joined(filing, send):
    files = [file for gate in range(8) for file in GATE_BY_GATE[filing](gate)]
    assert_gates(send(shuffled(files, 0)))


@pytest.mark.parametrize("filing", GATE_BY_GATE)
def test_a_missing_gate_is_refused(filing):
    with pytest.raises(RefusedError, match="missing gates"):
        read([file for gate in (0, 1, 2, 4, 5, 6, 7) for file in GATE_BY_GATE[filing](gate)])


@pytest.mark.parametrize("filing", sorted(GATE_BY_GATE.keys() - {"number"}))
def test_one_gate_is_not_the_summed_volume(filing):
    with pytest.raises(RefusedError, match=r"missing gates|one gate"):
        read(GATE_BY_GATE[filing](3))


def test_views_that_share_a_series_and_a_label_are_not_time_frames():
    views = [{}, {"PatientPosition": "FFP"}, {"CorrectedImage": "ATTN"}]
    files = [nuclear(i, ImageType=UNGATED, InstanceNumber=i, **own) for i, own in enumerate(views)]
    assert len(read(files).volumes) == 3


@pytest.mark.parametrize("send", [submit, arrived])
@pytest.mark.parametrize("filing", FRAME_BY_FRAME)
def test_a_file_for_each_time_frame_is_dynamic(filing, send):
    files = shuffled([FRAME_BY_FRAME[filing](time) for time in range(6)], 0)
    with pytest.raises(RefusedError, match="dynamic"):
        perfusion.inspect(send(files))
    study = perfusion.read(send([*files, spect("Stress static", COUNTS + 50)]))
    np.testing.assert_array_equal(study.volumes[0].summed.counts, COUNTS + 50)
    assert not study.findings


@pytest.mark.parametrize("seed", range(4))
def test_a_concatenation_is_read_whole_or_not_at_all(seed):
    parts = shuffled(concatenation(seed), seed)
    assert_gates(submit(parts))
    with pytest.raises(RefusedError, match="3 of at least 4 parts"):
        read(parts[1:])


@pytest.mark.parametrize("unstated", [(), ("TimeSlotVector",), ("TimeSlotVector", "SliceVector")])
def test_recon_tomo_with_time_slots_is_gated(unstated):
    assert_gates(submit([spect(counts=GATES, ImageType=UNGATED, **dict.fromkeys(unstated))]))


@pytest.mark.parametrize("unstated", [(), ("SliceVector",), ("NumberOfSlices",)])
def test_a_summed_image_may_keep_its_acquisitions_time_slots(unstated):
    (volume,) = read([spect(NumberOfTimeSlots=8, **dict.fromkeys(unstated))]).volumes
    np.testing.assert_array_equal(volume.summed.counts, COUNTS)
