"""The choice of processor, against a mock GPU. Nothing here runs on a real one."""

import json

import pytest

from harness.processes import eventually
from myopolar.domain.errors import RefusedError, UnavailableError
from myopolar.domain.submission import Submission
from myopolar.inference import gpu
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.scope import Protocol
from myopolar.inference.pipeline import Pipeline
from myopolar.inference.runtime import CPU, CUDA
from myopolar.service.models import Models
from myopolar.store.queue import BATCH_SIZE
from tests.sites import SAMPLES, Site, request_of

PERFUSION, MRI = (Bundle.read(STARTERS[kind]) for kind in ("perfusion", "mde"))
STUDY = Submission(json.dumps(request_of()).encode(), ())
CAUSES = {
    "will not open": "driver version is insufficient",
    "lacks a library": "libcublasLt.so.13: cannot open shared object",
    "fails": "change.onnx fails: no kernel image",
    "aborts": "crashed .*libcudnn_ops.so.9",
    "is wrong": "differs from the CPU by .* on a batch of 2;",
    "is wrong in a batch": "differs from the CPU by .* on a batch of 18;",
    "gives NaN": "differs from the CPU by nan",
}


def with_another_stress_network(**changes):
    network = PERFUSION.files["stress.onnx"] + b"\x32\x04site"  # ModelProto's doc_string
    files = {**PERFUSION.files, "stress.onnx": network, "kept.onnx": PERFUSION.files["stress.onnx"]}
    return Bundle.seal(PERFUSION.manifest.model_copy(update=changes), files)


def report_of(pipeline):
    return pipeline.read_and_analyse(STUDY).report


@pytest.mark.parametrize("fault", CAUSES)
def test_cuda_fails_with_the_cause(mock_gpu, fault):
    mock_gpu(fault)
    with pytest.raises(UnavailableError, match=f"{CAUSES[fault]}.*MYOPOLAR_DEVICE"):
        Pipeline(PERFUSION, "cuda")


@pytest.mark.parametrize("fault", ["fails", "is wrong"])
def test_auto_logs_the_cause_and_runs_the_whole_bundle_on_the_cpu(mock_gpu, caplog, fault):
    mock_gpu(fault, PERFUSION.files["rest.onnx"])
    assert report_of(Pipeline(PERFUSION, "auto")) == report_of(Pipeline(PERFUSION, "cpu"))
    assert "using the CPU, as the GPU failed: rest.onnx" in caplog.text


def test_a_gpu_that_hangs_is_given_up(mock_gpu, monkeypatch, caplog):
    mock_gpu("hangs")
    monkeypatch.setattr(gpu, "DEADLINE_S", 1)
    assert Pipeline(PERFUSION, "auto").provider == CPU
    assert "did not end in 1 s" in caplog.text


def test_a_gpu_that_only_rounds_differently_is_used(mock_gpu):
    mock_gpu("rounds")
    on_gpu, on_cpu = (report_of(Pipeline(PERFUSION, device)) for device in ("auto", "cpu"))
    assert (on_gpu.model.provider, on_cpu.model.provider) == (CUDA, CPU)
    assert on_gpu.abnormal.probability == pytest.approx(on_cpu.abnormal.probability, abs=1e-3)
    tried = {(one.network, one.batch) for one in gpu.check_gpu(PERFUSION).comparisons}
    assert tried >= {(f"{p}.onnx", n) for p in ("stress", "rest") for n in (2, BATCH_SIZE)}


@pytest.mark.parametrize("network", ["locator.onnx", "reader.onnx", "classifier.onnx"])
def test_every_mri_network_is_checked(mock_gpu, network):
    files = {**MRI.files, "classifier.onnx": MRI.files["reader.onnx"] + b"\x32\x04site"}
    bundle = Bundle.seal(MRI.manifest.model_copy(update={"architecture": "alexnet"}), files)
    mock_gpu("is wrong", files[network])
    with pytest.raises(UnavailableError, match=f"{network} differs"):
        Pipeline(bundle, "cuda")


def test_the_starter_inside_a_site_bundle_is_checked(mock_gpu, caplog):
    scope = [Protocol("stress", "segments", None, None, False, None)]
    bundle = with_another_stress_network(fallback=PERFUSION.manifest, scope=scope)
    mock_gpu("fails", PERFUSION.files["stress.onnx"])
    assert Pipeline(bundle, "auto").provider == CPU
    assert "the starter's stress.onnx fails" in caplog.text


def test_a_damaged_network_is_not_blamed_on_the_gpu(mock_gpu):
    mock_gpu("rounds")
    with pytest.raises(RefusedError, match="rebuild it"):
        Pipeline(Bundle.seal(PERFUSION.manifest, {**PERFUSION.files, "rest.onnx": b"?"}), "cuda")


def test_a_worker_does_not_start_on_a_gpu_that_cannot_read_mri(mock_gpu, tmp_path):
    mock_gpu("fails", MRI.files["reader.onnx"])
    cause = r"reader\.onnx fails: no kernel image"
    with pytest.raises(RuntimeError, match=cause), Site(tmp_path, device="cuda"):
        pass


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_bundle_that_is_activated_later_is_checked(mock_gpu, tmp_path, device):
    later = with_another_stress_network(name="later")
    mock_gpu("is wrong", later.files["stress.onnx"])
    with Site(tmp_path, device=device) as site:
        assert site.analysed()["report"]["model"]["provider"] == CUDA
        Models(site.database).use(later)
        if device == "auto":
            model = site.analysed()["report"]["model"]
            assert (model["name"], model["provider"]) == ("later", CPU)
        else:
            location = site.admin.post("/classify", json=request_of()).headers["location"]
            eventually(lambda: "cannot load the bundle" in site.logs())
            assert site.admin.get(location).json()["status"] in ("queued", "running")
        assert "stress.onnx differs from the CPU" in site.logs()


def test_an_mri_bundle_that_fails_later_shows_and_holds_up_only_mri(mock_gpu, tmp_path):
    network = MRI.files["reader.onnx"] + b"\x32\x04site"
    mock_gpu("fails", network)

    def files(folder):
        return [("files", (file.name, file.read_bytes())) for file in (SAMPLES / folder).iterdir()]

    with Site(tmp_path, device="cuda", lease_s=3) as site:
        Models(site.database).use(Bundle.seal(MRI.manifest, {**MRI.files, "reader.onnx": network}))
        posts = [site.admin.post("/classify/mde", files=files("mri")) for _ in range(4)]
        assert site.analysed(files=files("dicom"))["status"] == "done"
        assert site.logs().count("cannot load the bundle") < len(posts)
        eventually(lambda: site.admin.get("/readyz").status_code == 503)
        Models(site.database).use(MRI)
        for post in posts:
            assert site.admin.get(f"{post.headers['location']}?wait=60").json()["status"] == "done"
        eventually(lambda: site.admin.get("/readyz").status_code == 200)
