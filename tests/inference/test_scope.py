from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from myopolar.domain.acquisition import Acquisition
from myopolar.domain.errors import RefusedError
from myopolar.domain.study import PolarMap
from myopolar.inference.perfusion.scope import (
    Equivalents,
    Protocol,
    outside,
    protocol_for,
    protocols_of,
)

SPELLINGS = [
    [
        "Tc-99m sestamibi",
        "99mTc MIBI",
        "⁹⁹ᵐTc-MIBI",
        "Cardiolite",
        "Tc99m methoxyisobutylisonitrile",
    ],
    ["Tc-99m tetrofosmin", "MYOVIEW", "Technetium Tc^99m^Tetrofosmin", "tetrofosmina"],
    ["Tl-201", "201Tl", "Thallous chloride Tl^201^", "Talio-201", "201TlCl"],
    ["Rb-82", "82RbCl", "CardioGen-82", "RUBY-FILL", "^82^Rubidium"],
    ["N-13 ammonia", "13NH3", "N-13"],
    ["F-18 flurpiridaz", "Flyrcado"],
    ["F-18", "f18"],
    ["Tc-99m teboroxime"],
    ["Tl-201 and Tc-99m sestamibi"],
    [None],
]
BARE = ["Tc-99m", "99MTC", "Tc99m", "^99m^Technetium", "Tecnecio 99m", "⁹⁹ᵐTc"]


def made(tracer=None, camera=None):
    return PolarMap(Acquisition(phase="stress", tracer=tracer, camera=camera), np.ones((23, 20)))


def holds(fitted_on, polar, **same):
    return outside(protocols_of(fitted_on, Equivalents(**same)), [polar]) is None


def test_a_tracer_matches_itself_however_spelt_and_no_other():
    named = [(name, group) for group in SPELLINGS for name in group]
    for fitted, group in named:
        assert [sent for sent, _ in named if holds([made(fitted)], made(sent))] == group


@pytest.mark.parametrize("bare", BARE)
def test_bare_technetium_matches_its_perfusion_agents_both_ways(bare):
    names = [*(name for group in SPELLINGS for name in group), *BARE]
    agents = [*SPELLINGS[0], *SPELLINGS[1], *BARE]
    assert [name for name in names if holds([made(bare)], made(name))] == agents
    assert [name for name in names if holds([made(name)], made(bare))] == agents


def test_bare_technetium_is_not_guessed_between_two_agents():
    both = [made("MIBI"), made("Myoview")]
    assert "either of two agents" in outside(protocols_of(both), [made("Tc-99m")]).message
    assert holds(both, made("Tc-99m"), tracers=[("sestamibi", "tetrofosmin")])


def test_bare_technetium_is_pooled_with_a_cohorts_one_agent():
    [protocol] = protocols_of([made("Tc-99m"), made("MIBI"), made("Cardiolite")])
    assert protocol.tracer == "Tc-99m sestamibi"


def test_a_camera_matches_by_its_letters_or_by_declaration():
    fitted = [made(camera="GE Ventri")]
    sent = ["ge-ventri", "GE Ventri 2", "Other", None]
    assert [holds(fitted, made(camera=name)) for name in sent] == [True, False, False, False]
    chain = [("Other", ""), ("GE VENTRI", "other")]
    assert [holds(fitted, made(camera=c), cameras=chain) for c in sent] == [True, False, True, True]


def test_a_declaration_that_names_nothing_in_the_cohort_is_refused():
    with pytest.raises(RefusedError, match=r"with GE Vetnri or Other.* has GE Ventri"):
        protocols_of([made(camera="GE Ventri")], Equivalents(cameras=[("GE Vetnri", "Other")]))


def test_a_scope_of_format_1_keeps_each_spelling_with_its_own_limits():
    first = Protocol("stress", "grid", None, "99mtcmibi", False, None)
    scope = [first, replace(first, tracer="tc99m"), replace(first, tracer="tc99msestamibi")]
    sent = ["99mTc MIBI", "Tc-99m", "Tc-99m sestamibi", "Cardiolite", "Tl-201"]
    assert [protocol_for(made(name, "Any"), scope) for name in sent] == [*scope, first, None]


TRACERS = st.sampled_from(["Tc-99m", "99mTc", "MIBI", "Cardiolite", "Myoview", "Tl-201", None])
CAMERAS = st.sampled_from(["A", "a", "B", None])


@given(st.lists(st.builds(made, TRACERS, CAMERAS), min_size=1, max_size=8), TRACERS, CAMERAS)
def test_each_map_of_a_cohort_has_a_protocol_and_each_protocol_a_map(maps, tracer, camera):
    first = maps[0].acquisition
    same = Equivalents([(first.camera or "", camera or "")], [(first.tracer or "", tracer or "")])
    for protocols in (protocols_of(maps), protocols_of(maps, same)):
        assert {protocol_for(polar, protocols) for polar in maps} == set(protocols)
