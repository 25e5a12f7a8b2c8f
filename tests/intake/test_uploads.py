"""Maps beside DICOM."""

import pytest
from click.testing import CliRunner

from myopolar.cli import main
from myopolar.domain.errors import RefusedError
from myopolar.domain.submission import Submission, Upload
from myopolar.intake import perfusion
from myopolar.intake.errors import UnknownPhaseError
from tests.sites import SAMPLES

MAP = (SAMPLES / "lad-stress.csv").read_bytes()
STRESS, REST = (SAMPLES / f"dicom/{phase}.dcm" for phase in ("stress", "rest"))


def phases(dicom, others, request=b"{}"):
    files = {f"export/{path.name}": path.read_bytes() for path in dicom} | others
    uploads = tuple(Upload(*file) for file in files.items())
    return sorted(
        view.phase for view in perfusion.inspect(Submission(request, uploads)).acquisitions
    )


@pytest.mark.parametrize("name", ["map.csv", "export/map.csv"])
def test_a_map_with_no_phase_is_asked_about_and_the_answer_is_used(name):
    with pytest.raises(UnknownPhaseError) as asked:
        phases([STRESS], {name: MAP})
    assert asked.value.names == (name,)
    answer = f'{{"maps": [{{"file": "{name}", "phase": "rest"}}]}}'.encode()
    assert phases([STRESS], {name: MAP}, answer) == ["rest", "stress"]


def test_beside_both_phases_only_a_map_sent_on_its_own_is_asked_about():
    assert phases([STRESS, REST], {"export/map.csv": MAP}) == ["rest", "stress"]
    with pytest.raises(UnknownPhaseError):
        phases([STRESS, REST], {"map.csv": MAP})


def test_a_table_that_is_no_map_is_not_asked_about():
    others = {"doses.csv": b"tracer,MBq\nMIBI,740\n", "export/viewer.json": b"[1, 2, 3]"}
    assert phases([STRESS], others) == ["stress"]


def test_the_command_and_the_api_ask_too(tmp_path, embedded):
    (path := tmp_path / "map.csv").write_bytes(MAP)
    result = CliRunner().invoke(main, ["classify", str(STRESS), str(path)])
    assert (result.exit_code, "phase of map.csv is unknown" in result.stderr) == (1, True)
    files = [("files", (one.name, one.read_bytes())) for one in (STRESS, path)]
    response = embedded.admin.post("/classify", files=files)
    assert (response.status_code, "phase of map.csv is unknown" in response.text) == (422, True)


def test_an_mri_that_is_sent_as_perfusion_is_told_where_it_goes():
    upload = Upload("a.dcm", (SAMPLES / "mri" / "slice-1.dcm").read_bytes())
    with pytest.raises(RefusedError, match="must be sent as MRI"):
        perfusion.inspect(Submission(b"{}", (upload,)))
