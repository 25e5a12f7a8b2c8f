from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from myopolar.domain.anatomy import SEGMENT_NAMES
from myopolar.domain.read import PerfusionRead
from myopolar.domain.stored import Images, StoredStudy
from myopolar.service.draft_impression import draft_impression
from tests.signing import INFERIOR

VIEW = {"position": None, "attenuation_corrected": None, "primary": True, "values": []}
GATED = Images(maps=[VIEW | {"phase": "stress", "ventricle": {"ef": 34.5}}])
MILD = [0] * 16 + [1]


def draft(verdict, images=None, **read):
    at = datetime.now(UTC)
    study = StoredStudy("", "perfusion", "", 1, 1, "done", None, None, at, at, "", images=images)
    return draft_impression(study, verdict, PerfusionRead.model_validate(read))


def phase(scores, abnormal=True):
    return {"abnormal": abnormal, "scores": scores}


@pytest.mark.parametrize(
    ("verdict", "read", "expected"),
    [
        ("normal", {"abnormal": False}, "Normal study. Perfusion is normal."),
        ("unreadable", {"undecided": "unreadable"}, "Cannot be read."),
        (
            "normal",
            {"abnormal": False, "stress": phase(MILD, False)},
            "Normal study. No perfusion defect at stress. SSS 1.",
        ),
        (
            "abnormal",
            {"abnormal": False, "images": GATED},
            "Abnormal study. EF 35% at stress. Perfusion is normal.",
        ),
        (
            "abnormal",
            {"abnormal": True, "stress": phase(None), "rest": phase(None, False)},
            "Abnormal study. Perfusion is abnormal at stress.",
        ),
        (
            "abnormal",
            {"abnormal": True, "stress": phase(INFERIOR), "rest": phase(None, False)},
            "Abnormal study. Ischaemic 13% and fixed 0% of the myocardium. A medium, severe, "
            "reversible defect in the RCA territory (basal inferior, mid inferior, apical "
            "inferior), consistent with ischaemia. SSS 9, SRS 0, SDS 9.",
        ),
        (
            "abnormal",
            {"abnormal": True, "stress": phase(INFERIOR), "rest": phase(MILD)},
            "Abnormal study. Ischaemic 13% and fixed 0% of the myocardium, beside a defect of "
            "undetermined pattern. A medium, severe, "
            "reversible defect in the RCA territory (basal inferior, mid inferior, apical "
            "inferior), consistent with ischaemia. At rest only, a small, mild defect in the LAD "
            "territory (apex). SSS 9, SRS 1, SDS 9.",
        ),
        (
            "equivocal",
            {"undecided": "equivocal", "stress": phase(MILD, False)},
            "Equivocal study. A small, mild defect in the LAD territory (apex). SSS 1.",
        ),
    ],
)
def test_the_draft_says_what_was_read_and_no_more(verdict, read, expected):
    assert draft(verdict, **read) == expected


def test_signing_with_no_impression_gives_the_draft_and_is_safe_to_repeat(embedded):
    path = f"/studies/{embedded.analysed()['id']}/final"
    signer, read = (
        embedded.client("read", signs_as="Test^One"),
        {"abnormal": True, "stress": phase(INFERIOR)},
    )
    for _ in range(2):
        final = signer.put(path, json={"verdict": "abnormal", "perfusion": read}).json()
        assert (final["version"], final["impression"]) == (1, draft("abnormal", **read))
    assert signer.put(path, json={"verdict": "normal", "impression": " "}).status_code == 422


SCORES = st.lists(st.sampled_from([0, 0, 0, 0, 1, 2, 3, 4]), min_size=17, max_size=17).filter(any)


@given(SCORES, SCORES)
def test_every_scored_segment_is_in_exactly_one_defect(stress, rest):
    said = draft("abnormal", abnormal=True, stress=phase(stress), rest=phase(rest))
    named = [name for part in said.split("(")[1:] for name in part.split(")")[0].split(", ")]
    scored = [name for name, *both in zip(SEGMENT_NAMES, stress, rest, strict=True) if any(both)]
    assert sorted(named) == sorted(scored)
