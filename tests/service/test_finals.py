import pytest
from pydantic import ValidationError

from myopolar.api.schemas import summary
from myopolar.domain.caller import OPERATOR, Caller
from myopolar.domain.errors import ConflictError, ForbiddenError, RefusedError
from myopolar.domain.final import signer_name, spoken
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.read import Read
from myopolar.domain.stored import StudyFilter
from myopolar.domain.submission import Submission
from myopolar.store import finals as stored_finals
from myopolar.store import search, studies, tables
from myopolar.store.columns import now
from tests.exchange.desk import ct, open_desk, volume
from tests.signing import ABNORMAL, FIRST, NORMAL, SECOND, signing


def test_no_role_signs_by_itself(desk):
    study_id = desk.done(volume("Stress"))
    for caller in (OPERATOR, Caller("user:a", "read"), Caller("key:b", "submit", "Test^One")):
        with pytest.raises(ForbiddenError):
            desk.service.finals.sign(caller, study_id, NORMAL)
    assert desk.listed()[0].final is None


def test_an_amendment_follows_a_version_and_a_repeat_does_not(desk):
    study_id, finals = desk.done(volume("Stress")), desk.service.finals
    first = finals.sign(FIRST, study_id, NORMAL)
    assert (
        finals.sign(FIRST, study_id, NORMAL) == finals.sign(FIRST, study_id, NORMAL, 1, 0) == first
    )
    second = finals.sign(SECOND, study_id, ABNORMAL)
    superseded = first.model_copy(update={"superseded_by": 2})
    assert finals.sign(FIRST, study_id, NORMAL) == superseded  # a late retry undoes nothing
    assert finals.versions(FIRST, study_id) == [superseded, second]
    assert finals.sign(FIRST, study_id, NORMAL).version == 3  # now they have seen the amendment
    reads = desk.service.reads.of_study(OPERATOR, study_id)
    assert [read.perfusion.call for read in reads] == ["normal", "abnormal", "normal"]
    [listed] = desk.listed()
    assert (listed.verdict, listed.final.verdict, listed.read) == ("abnormal", "normal", True)


@pytest.mark.parametrize("amends", [None, 0])
def test_no_one_signs_over_a_version_that_came_after_they_looked(desk, amends):
    study_id, finals = desk.done(volume("Stress")), desk.service.finals
    desk.service.studies.fetch(SECOND, study_id)
    finals.sign(FIRST, study_id, NORMAL)
    with pytest.raises(ConflictError, match="One Test has signed version 1"):
        finals.sign(SECOND, study_id, ABNORMAL, amends=amends)
    with pytest.raises(ConflictError, match="no version 2"):
        finals.sign(SECOND, study_id, ABNORMAL, amends=2)
    assert finals.sign(SECOND, study_id, ABNORMAL, amends=1).version == 2


def test_new_images_raise_a_flag_and_change_nothing(desk):
    study_id, finals = desk.done(volume("Rest")), desk.service.finals
    signed = finals.sign(FIRST, study_id, NORMAL)
    desk.service.studies.fetch(SECOND, study_id)
    desk.send(ct(StudyInstanceUID="1.2.3", PatientID="P1"))
    desk.service.submissions.reanalyse(OPERATOR, study_id)
    desk.finish()
    assert finals.one(OPERATOR, study_id) == signed

    desk.done(volume("Stress", "1.2.4"))
    flagged = signed.model_copy(update={"new_images": True})
    assert finals.one(OPERATOR, study_id) == finals.sign(FIRST, study_id, NORMAL) == flagged
    for caller, revision in ((FIRST, 1), (FIRST, 2), (SECOND, None)):
        with pytest.raises(ConflictError, match="later revision"):
            finals.sign(caller, study_id, ABNORMAL, revision, amends=1)

    desk.pairing.undo(OPERATOR, study_id)
    desk.finish()
    assert finals.one(OPERATOR, study_id) == signed


@pytest.mark.parametrize(
    ("now", "withdrawn_in"),
    [({"id": "P1", "issuer": "A", "name": "Test^Renamed"}, None), ({"id": "P2"}, 2), ({}, 2)],
)
def test_a_report_is_withdrawn_when_its_study_changes_hands(desk, now, withdrawn_in):
    study_id = desk.done(volume("Stress"))
    desk.service.finals.sign(FIRST, study_id, NORMAL)
    corrected = studies.Draft(Submission(), StudyIdentity(patient=now), alone=True)
    with desk.database.write() as connection:
        studies.revise(connection, study_id, 1, corrected)
    assert desk.listed()[0].final.withdrawn_in == withdrawn_in


def test_only_a_study_with_images_to_read_is_signed(desk):
    finals = desk.service.finals
    arriving = desk.send(volume("Stress", PatientID="A"))
    with pytest.raises(ConflictError, match="once it has ended"):
        finals.sign(FIRST, arriving, NORMAL)
    desk.finish("failed")
    with pytest.raises(ConflictError, match="failed"):
        finals.sign(FIRST, arriving, NORMAL)
    study_id = desk.done(volume("Stress", "1.2.4", PatientID="B"), status="nondiagnostic")
    assert finals.sign(FIRST, study_id, signing("unreadable")).verdict == "unreadable"
    assert finals.sign(FIRST, study_id, ABNORMAL).version == 2


def test_a_signature_is_a_read_that_is_blinded_or_not_as_it_was_made(tmp_path):
    with open_desk(tmp_path, blind_reads=True) as desk:
        study_id, service = desk.done(volume("Stress")), desk.service
        assert service.studies.fetch(FIRST, study_id).opinion_hidden
        service.finals.sign(FIRST, study_id, NORMAL)
        assert service.studies.fetch(FIRST, study_id).report
        service.finals.sign(FIRST, study_id, ABNORMAL)
        reads = service.reads.of_study(OPERATOR, study_id)
        assert [read.opinion_shown for read in reads] == [False, True]

        hidden = service.studies.fetch(SECOND, study_id).final
        assert (hidden.version, hidden.verdict) == (2, None)
        assert service.finals.versions(SECOND, study_id) == []
        with pytest.raises(ForbiddenError):
            service.finals.one(SECOND, study_id)
        with pytest.raises(ConflictError, match="colleague"):
            service.finals.sign(SECOND, study_id, NORMAL, amends=2)
        service.reads.record(SECOND, study_id, Read(perfusion=NORMAL.read))
        assert service.finals.one(SECOND, study_id).verdict == "abnormal"


@pytest.mark.parametrize(
    ("verdict", "perfusion"),
    [
        ("normal", {"abnormal": True}),
        ("normal", {"undecided": "equivocal"}),
        (
            "normal",
            {"abnormal": False, "stress": {"abnormal": False, "scores": [3] * 7 + [0] * 10}},
        ),
        ("unreadable", {"abnormal": False}),
        ("abnormal", {"undecided": "unreadable"}),
    ],
)
def test_a_verdict_cannot_contradict_its_read(verdict, perfusion):
    with pytest.raises(ValidationError, match=r"normal|unreadable"):
        signing(verdict, perfusion)


def test_function_can_make_a_study_abnormal_whose_perfusion_is_normal():
    assert signing("abnormal", {"abnormal": False}).read.call == "normal"


@pytest.mark.parametrize(
    "name", ["", "Test", "Test^", "^One", "A\\B^C", "A=B^C", "A^B\nC", "É^" * 3 + "x" * 60]
)
def test_a_signer_has_a_family_and_a_given_name(name):
    with pytest.raises(RefusedError, match="FAMILY"):
        signer_name(name)


def test_a_signer_is_named_in_reading_order():
    assert spoken(signer_name(" Prüfung ^ One^^Dr^MD")) == "Dr One Prüfung, MD"


def test_a_study_is_listed_to_sign_again_until_it_is_amended(desk):
    study_id, finals = desk.done(volume("Rest")), desk.service.finals
    finals.sign(FIRST, study_id, NORMAL)
    finals.sign(FIRST, desk.done(volume("Rest", "1.2.9", PatientID="P9")), NORMAL)
    assert desk.listed(sign_again=True) == []
    desk.done(volume("Stress"))
    desk.service.reads.record(SECOND, study_id, Read(perfusion=NORMAL.read))
    assert [study.id for study in desk.listed(sign_again=True)] == [study_id]
    finals.sign(FIRST, study_id, ABNORMAL, 2, 1)
    assert desk.listed(sign_again=True) == []


def test_a_pair_is_listed_to_sign_again_for_a_half_that_was_signed_alone(desk):
    finals = desk.service.finals
    half = desk.done(volume("Rest"))
    finals.sign(FIRST, half, NORMAL)
    pair = desk.send(volume("Stress", "1.2.4"))
    desk.done(volume("Stress", "1.2.5"))
    assert desk.listed(sign_again=True) == []
    desk.pairing.settle(OPERATOR, half, pair)
    desk.finish()
    [listed] = desk.listed(sign_again=True)
    assert (listed.id, finals.signed_half(listed)) == (pair, half)
    finals.sign(FIRST, pair, ABNORMAL)
    assert desk.listed(sign_again=True) == []


def by_finding(desk, caller=OPERATOR):
    """The ids under each verdict that has any, oldest first, gathered from pages of one."""
    found = {}
    for verdict in ("normal", "equivocal", "abnormal"):
        wanted = StudyFilter(finding=verdict, limit=1)
        while wanted:
            page = desk.service.studies.page(caller, wanted)
            for study in page.items:
                found.setdefault(verdict, []).insert(0, study.id)
            wanted = page.next_cursor and wanted.model_copy(update={"cursor": page.next_cursor})
    return found


def test_the_filters_go_by_the_signed_verdict_while_it_is_in_force(desk):
    finals = desk.service.finals
    ids = [desk.done(volume("Stress", f"1.2.{n}", PatientID=f"P{n}")) for n in (3, 4, 5, 6)]
    with desk.database.write() as connection:
        connection.execute(tables.revisions.update().values(verdict="normal"))
    assert by_finding(desk) == {"normal": ids}
    first, second, third, fourth = ids
    finals.sign(FIRST, second, NORMAL)
    finals.sign(FIRST, third, signing("abnormal"))
    finals.sign(FIRST, fourth, signing("unreadable"))
    assert by_finding(desk) == {"normal": [first, second], "abnormal": [third]}
    assert [len(desk.listed(patient="P5", finding=f)) for f in ("normal", "abnormal")] == [0, 1]
    finals.sign(FIRST, third, signing("equivocal"))
    assert by_finding(desk) == {"normal": [first, second], "equivocal": [third]}
    with desk.database.write() as connection:
        stored_finals.note_new_images(connection, third, 2)
        stored_finals.withdraw_unless_of(connection, fourth, None, 2)
    assert by_finding(desk) == {"normal": ids}
    assert desk.service.studies.count_to_sign_again(OPERATOR) == 2


def test_a_nondiagnostic_study_is_found_by_its_last_signed_verdict(desk):
    study_id = desk.done(volume("Stress"), status="nondiagnostic")

    def found():
        verdicts = ("normal", "equivocal", "abnormal")
        return [v for v in verdicts if desk.listed(status="nondiagnostic", finding=v)]

    assert found() == []
    for verdict in ("abnormal", "equivocal"):
        desk.service.finals.sign(FIRST, study_id, signing(verdict))
        assert found() == [verdict]


@pytest.mark.parametrize("few", [3000, 1], ids=["new", "busy"])
def test_no_filter_gives_away_a_signed_verdict_to_a_blinded_reader(tmp_path, monkeypatch, few):
    monkeypatch.setattr("myopolar.store.reads._FEW", few)
    with open_desk(tmp_path, blind_reads=True) as desk:
        study_id = desk.done(volume("Stress"))
        desk.service.finals.sign(FIRST, study_id, signing("equivocal"))
        assert by_finding(desk, SECOND) == {}
        desk.service.reads.record(SECOND, study_id, Read(perfusion=NORMAL.read))
        assert by_finding(desk, SECOND) == by_finding(desk, FIRST) == {"equivocal": [study_id]}


@pytest.mark.parametrize("few", [3000, 1], ids=["rare", "common"])
def test_a_signature_is_an_update(desk, monkeypatch, few):
    monkeypatch.setattr(search, "_FEW", few)
    study_id = desk.done(volume("Stress"))
    desk.done(volume("Stress", "1.2.9", PatientID="P9"))
    since = now()
    assert desk.listed(updated_since=since) == []
    signed = desk.service.finals.sign(FIRST, study_id, NORMAL)
    for also in ({}, {"finding": "normal"}):
        [listed] = desk.listed(updated_since=since, **also)
        assert (listed.id, summary(listed)["updated_at"]) == (study_id, signed.signed_at)
    assert desk.listed(updated_since=now()) == []
