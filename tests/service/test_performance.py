from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from myopolar.cohorts.reader import read_cohort
from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.errors import ConflictError
from myopolar.domain.read import Read
from myopolar.service.export import export_cohort
from myopolar.service.performance import site_performance
from myopolar_train.core.labels import Labels
from tests.exchange.desk import open_desk, volume

SAID = {
    "normal": {"perfusion": {"abnormal": False}},
    "abnormal": {"perfusion": {"abnormal": True}},
    "equivocal": {"perfusion": {"undecided": "equivocal"}},
    "cad": {"angiography": {"cad": True}},
}


def act(desk, study_id, reader, what):
    caller = Caller(f"user:{reader}", "read")
    if what == "look":
        desk.service.studies.fetch(caller, study_id)
    elif what in SAID:
        desk.service.reads.record(caller, study_id, Read.model_validate(SAID[what]))
    else:
        desk.service.submissions.reanalyse(OPERATOR, study_id)
        desk.finish(what)


def exported_labels(desk, path, unblinded):
    """Normal and abnormal studies, as `evaluate` labels them."""
    try:
        export_cohort(desk.database, OPERATOR, path, unblinded)
    except ConflictError:
        return 0, 0
    labels = [
        Labels.of(study.reads, [m.acquisition for m in study.load().maps]).abnormal
        for study in read_cohort(path)
    ]
    return labels.count(False), labels.count(True)


ACTS = st.tuples(
    st.integers(0, 2),
    st.sampled_from("abc"),
    st.sampled_from([*SAID, "normal", "abnormal", "look", "done", "nondiagnostic"]),
)


@settings(max_examples=6, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(ACTS, min_size=8, max_size=20))
def test_the_page_counts_what_evaluate_finds_in_the_export(tmp_path_factory, acts):
    folder = tmp_path_factory.mktemp("site")
    with open_desk(folder) as desk:
        ids = [desk.done(volume("Stress", f"1.2.{n}", PatientID=f"P{n}")) for n in range(3)]
        for study, reader, what in acts:
            act(desk, ids[study], reader, what)
        page = site_performance(desk.service, OPERATOR)
        normal, abnormal = exported_labels(desk, folder / "blinded.csv", False)
        fair = page.comparisons["blinded"]
        assert (fair.overall[:2] if fair else (0, 0)) == (normal + abnormal, abnormal)
        assert page.progress[1:] == (normal, abnormal)
        assert page.progress_unblinded[1:] == exported_labels(desk, folder / "all.csv", True)


def test_a_refitted_study_counts_by_its_majority_and_each_reader_has_a_row(tmp_path):
    with open_desk(tmp_path) as desk:
        study_id = desk.done(volume("Stress"), status="nondiagnostic")
        for reader, what in zip(
            "abcd", ("abnormal", "abnormal", "normal", "equivocal"), strict=True
        ):
            act(desk, study_id, reader, what)
        assert site_performance(desk.service, OPERATOR).nondiagnostic == 1
        for what in ("done", "cad", "look", "normal"):
            act(desk, study_id, "e", what)
        page = site_performance(desk.service, OPERATOR)
    assert page.comparisons["blinded"].overall[:2] == (1, 1)
    assert page.comparisons["unblinded"] is None
    assert page.readers == {
        "blinded": [
            ("user:a", 1, 1, 0, (1, 1), (1, 2), (1, 1)),
            ("user:b", 1, 1, 0, (1, 1), (1, 2), (1, 1)),
            ("user:c", 1, 0, 0, (0, 1), (0, 2), (0, 1)),
            ("user:d", 1, 0, 1, (0, 0), (0, 0), (0, 0)),
        ],
        "unblinded": [("user:e", 1, 0, 0, (0, 1), (1, 3), (0, 1))],
    }


def test_only_the_newest_read_studies_are_compared_and_the_page_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("myopolar.service.performance.MOST_STUDIES", 2)
    with open_desk(tmp_path) as desk:
        found = []
        for n, said in enumerate(("normal", "abnormal", "abnormal")):
            study_id = desk.done(volume("Stress", f"1.2.{n}", PatientID=f"P{n}"))
            for reader in "ab":
                act(desk, study_id, reader, said)
            page = site_performance(desk.service, OPERATOR)
            found.append((*page.comparisons["blinded"].overall[:2], page.newest_only))
    assert found == [(1, 0, False), (2, 1, False), (2, 2, True)]
