import numpy as np
from click.testing import CliRunner

from myopolar.inference.runtime import open_session
from myopolar_train.cli.simulate import phantom
from myopolar_train.models.ventricle.contraction import gated_examples
from myopolar_train.models.ventricle.examples import examples
from myopolar_train.models.ventricle.orientation import right_way_examples


def test_training_writes_a_network_that_serving_can_run(tmp_path):
    out = tmp_path / "ventricle.onnx"
    arguments = ["train", "--out", str(out), "--phantoms", "8", "--steps", "30"]
    assert CliRunner().invoke(phantom, arguments, catch_exceptions=False).exit_code == 0
    seen = examples(0, 8)
    session = open_session(out.read_bytes(), "cpu")
    surfaces, _ = session.run(None, {"profiles": seen.profiles.astype(np.float32)})
    true, fitted = seen.surfaces_mm[seen.weight > 0, 0], surfaces[seen.weight > 0, 0]
    assert np.abs(fitted - true).mean() < np.abs(true - true.mean()).mean()
    assert '"command":"myopolar-train' in session.get_modelmeta().custom_metadata_map["build"]
    assert b"myopolar_train" not in out.read_bytes()


def test_orientation_training_writes_a_network_that_tells_a_mirror_image(tmp_path):
    out = tmp_path / "orientation.onnx"
    arguments = ["train-orientation", "--out", str(out), "--phantoms", "6", "--steps", "60"]
    assert CliRunner().invoke(phantom, arguments, catch_exceptions=False).exit_code == 0
    session = open_session(out.read_bytes(), "cpu")

    def mirrored_logit(profiles, axis):
        inputs = {"profiles": profiles[None].astype(np.float32), "axis": axis[None]}
        return session.run(None, inputs)[0][0, 1]

    for profiles, axis in zip(*right_way_examples(6), strict=True):
        image = np.roll(profiles[..., ::-1], 1, axis=-1)
        assert mirrored_logit(image, axis) > mirrored_logit(profiles, axis)


def test_contraction_training_writes_a_network_that_follows_its_phantoms(tmp_path):
    out = tmp_path / "contraction.onnx"
    arguments = ["train-contraction", "--out", str(out), "--phantoms", "3", "--steps", "30"]
    assert CliRunner().invoke(phantom, arguments, catch_exceptions=False).exit_code == 0
    session = open_session(out.read_bytes(), "cpu")
    seen, truths = gated_examples(0, 3)
    read = np.array([session.run(None, {"signs": signs[None]})[0][0] for signs in seen])
    assert np.corrcoef(read[:, 0].ravel(), truths[:, 0].ravel())[0, 1] > 0.7
