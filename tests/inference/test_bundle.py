import json

import pytest

from myopolar.domain.errors import RefusedError, UnavailableError
from myopolar.inference.bundle import MANIFEST, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from tests.inference.hearts import NORMAL, starter, study, view, with_defect


def with_manifest(**changes):
    manifest = json.loads(starter().files[MANIFEST]) | changes
    return {**starter().files, MANIFEST: json.dumps(manifest).encode()}


def test_a_written_bundle_reads_back_and_strays_are_ignored(tmp_path):
    starter().write(tmp_path)
    (tmp_path / ".DS_Store").write_text("stray")
    again = Bundle.read(tmp_path)
    assert (again.sha256, again.files) == (starter().sha256, starter().files)


def test_the_hash_covers_every_file():
    changed = Bundle.seal(starter().manifest, {**starter().files, "rest.safetensors": b"other"})
    assert changed.sha256 != Bundle.seal(starter().manifest, starter().files).sha256


@pytest.mark.parametrize("name", starter().files)
def test_a_missing_or_truncated_file_is_refused_by_name(name):
    files = dict(starter().files)
    with pytest.raises(RefusedError, match=name):
        Bundle.from_files(files | {name: files[name][:-9]})
    del files[name]
    with pytest.raises(RefusedError, match=name):
        Bundle.from_files(files)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 3, "networks": "of another shape"}, "upgrade myopolar"),
        ({"checksums": {}}, "checksum"),
        ({"checksums": {"../elsewhere": ""}}, "outside the bundle"),
        ({"networks": {}}, "networks"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(changes, cause):
    with pytest.raises(RefusedError, match=cause):
        Bundle.from_files(with_manifest(**changes))


def test_a_folder_that_is_no_bundle_is_refused(tmp_path):
    with pytest.raises(RefusedError, match="not a whole bundle"):
        Bundle.read(tmp_path)


@pytest.mark.parametrize(
    ("name", "data"),
    [("stress.onnx", b"no network"), ("limits.json", b"[]"), ("limits.json", b"{")],
)
def test_sealed_nonsense_is_refused_when_loaded(name, data):
    bundle = Bundle.seal(starter().manifest, {**starter().files, name: data})
    with pytest.raises(RefusedError, match="rebuild it"):
        PerfusionAnalyser(bundle, "cpu")


def test_cuda_runs_on_a_gpu_or_fails_at_once():
    if PerfusionAnalyser(starter(), "auto").provider == "CUDAExecutionProvider":
        assert PerfusionAnalyser(starter(), "cuda").provider == "CUDAExecutionProvider"
    else:
        with pytest.raises(UnavailableError, match="cannot run on a GPU"):
            PerfusionAnalyser(starter(), "cuda")


def test_a_bundle_can_localize_by_occlusion():
    manifest = starter().manifest
    networks = {
        phase: network.model_copy(update={"localization": "keep-one"})
        for phase, network in manifest.networks.items()
    }
    bundle = Bundle.seal(manifest.model_copy(update={"networks": networks}), starter().files)
    studies = [study(view("stress", values)) for values in (NORMAL, with_defect("LCx", 0.6))]
    normal, lateral = (ended.report for ended in PerfusionAnalyser(bundle, "cpu").analyse(studies))
    assert not normal.abnormal.positive
    assert [name for name, vessel in lateral.vessels.items() if vessel.segments] == ["LCx"]


def test_a_sites_study_threshold_moves_every_call():
    manifest = starter().manifest
    eager = manifest.study.model_copy(
        update={"intercept": 12, "evidence": "site-calibrated", "positives": 40}
    )
    bundle = Bundle.seal(manifest.model_copy(update={"study": eager}), starter().files)
    pair = study(view("stress", NORMAL), view("rest", NORMAL))
    found = PerfusionAnalyser(bundle, "cpu").analyse([pair])[0].report
    assert found.abnormal.positive
    assert (found.abnormal.evidence, found.abnormal.provisional) == ("site-calibrated", True)
    assert any(vessel.segments for vessel in found.vessels.values())
