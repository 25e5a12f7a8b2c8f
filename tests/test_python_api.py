import json
import re
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pydicom
import pytest
from click.testing import CliRunner

import myopolar
from myopolar.cli import main
from myopolar.inference.bundle import STARTERS, Bundle
from tests.sites import LAD_DEFECT, NORMAL, SAMPLES

PAGE = (Path(__file__).parents[1] / "docs/reference/python.md").read_text()


def opinion(report):
    return report.model_dump(exclude={"series"})


def test_the_pages_examples_run_beside_a_users_own_modules(tmp_path):
    (tmp_path / "samples").symlink_to(SAMPLES)
    for name in ("app", "training", "worker"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')")
    examples = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    checked = "import sys; assert 'torch' not in sys.modules and 'sqlalchemy' not in sys.modules"
    (tmp_path / "page.py").write_text("\n".join([*examples, checked]))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Abnormal study." in done.stdout
    assert "it is constant" in done.stdout


@pytest.mark.parametrize("name", myopolar.__all__)
def test_each_exported_name_is_on_the_page(name):
    assert getattr(myopolar, name).__name__ == name
    assert name in PAGE


def test_the_import_itself_loads_nothing_else():
    script = "import sys; a = {*sys.modules}; import myopolar; print(*({*sys.modules} - a))"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"myopolar"}
    assert [name for name in loaded if name.startswith("myopolar.")] == []


@pytest.mark.parametrize("name", ["lad-ischaemia.json", "dicom", "mri"])
def test_a_path_gives_what_the_command_gives(name):
    printed = CliRunner().invoke(main, ["classify", str(SAMPLES / name), "--json"]).stdout
    report = myopolar.classify(SAMPLES / name)
    assert report.model_dump_json() == printed.strip()
    assert type(report).model_validate_json(printed) == report


@pytest.mark.parametrize("name", ["dicom", "mri"])
def test_datasets_give_what_their_files_give(name):
    datasets = [pydicom.dcmread(file) for file in (SAMPLES / name).iterdir()]
    assert opinion(myopolar.classify(*datasets)) == opinion(myopolar.classify(SAMPLES / name))


def test_arrays_give_what_the_request_gives():
    maps = [
        {"phase": "stress", "segments": np.array(LAD_DEFECT)},
        {"phase": "rest", "segments": NORMAL},
    ]
    patient = {"sex": "F", "age": np.int64(70), "birth_date": date(1950, 1, 2)}
    expected = opinion(myopolar.classify(maps=maps, patient=patient))
    assert expected["vessels"]["LAD"]["pattern"] == "reversible"
    for report in (
        myopolar.classify(stress=LAD_DEFECT, rest=np.array(NORMAL), patient=patient),
        myopolar.classify(np.array(LAD_DEFECT), phase="stress", rest=NORMAL, patient=patient),
    ):
        assert opinion(report) == expected
    request = json.loads((SAMPLES / "lad-ischaemia.json").read_text())
    by_path = myopolar.classify(SAMPLES / "lad-ischaemia.json")
    assert opinion(myopolar.classify(**request)) == opinion(by_path)


@pytest.mark.parametrize(
    ("inputs", "keywords", "cause"),
    [
        ((), {}, "no map"),
        ((NORMAL,), {}, "phase of array 1 is unknown"),
        ((NORMAL,), {"phase": "exercise"}, "'stress' or 'rest'"),
        ((), {"stress": np.ones((9, 64, 64))}, "array 1"),
        ((), {"stress": np.ma.masked_equal(NORMAL, 67)}, "array 1"),
        ((), {"stress": NORMAL, "patinet": {}}, "patinet"),
        ((), {"stress": NORMAL, "patient": object()}, "no JSON form"),
        (({"stress": NORMAL},), {}, "A dict cannot be read"),
        (("absent.csv",), {}, "absent.csv is not a file"),
        ((pydicom.Dataset(),), {}, "TransferSyntaxUID"),
        ((SAMPLES / "mri",), {"bundle": STARTERS["perfusion"]}, "reads perfusion studies"),
        ((), {"stress": NORMAL, "bundle": "absent"}, "not a whole bundle"),
    ],
)
def test_bad_input_is_refused_with_its_cause(inputs, keywords, cause):
    with pytest.raises(myopolar.RefusedError, match=cause):
        myopolar.classify(*inputs, **keywords)


def test_a_folder_that_gets_another_bundle_is_read_again(tmp_path):
    starter = Bundle.read(STARTERS["perfusion"])
    for name in ("first", "second"):
        Bundle.seal(starter.manifest.model_copy(update={"name": name}), starter.files).write(
            tmp_path
        )
        assert myopolar.classify(stress=NORMAL, bundle=tmp_path).model.name == name


def test_a_notebook_gets_the_bullseyes_and_a_files_name_as_text(tmp_path):
    np.save(file := tmp_path / "<img src=x> stress.npy", LAD_DEFECT)
    html = myopolar.classify(file, rest=NORMAL)._repr_html_()
    assert re.findall("<figcaption>(.*?)<", html) == ["Stress", "Rest", "Reversibility"]
    assert html.count("<svg") == 3
    assert "<img" not in html
    assert "&lt;img src=x&gt;" in html
