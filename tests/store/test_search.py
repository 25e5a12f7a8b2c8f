from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from myopolar.domain.names import findable_words, typed_words
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.stored import StudyFilter
from myopolar.domain.submission import Submission
from myopolar.store import erasure, search, studies
from myopolar.store.tables import search_terms

# Each name, and every search of those in this table that finds it.
NAMES = {
    "Mary Jones": ["Jones", "jon mar", "JONES, Mary", "mary jon m", "j mary", "mary", "ma"],
    "SMITH-JONES^MARK": ["Jones", "jon mar", "smith-j", "ma"],
    "MÜLLER^JÖRG": ["muller", "müller", "mu\u0308ller", "MUELLER", "joerg"],
    "MUELLER^ANNA": ["muller", "müller", "mu\u0308ller", "MUELLER"],
    "Strauß^Søren": ["strauss", "STRAUẞ", "soren", "soeren"],
    "O’Brien^Łucja": ["brien", "o'brien", "obri", "lucja"],
    "Doe^X": ["doe"],
    "Dobson^X": ["dob"],
    "Yamada^Tarou=山田^太郎=やまだ^たろう": [
        "tarou",
        "山田",
        "太郎",
        "山田太郎",
        "山田\u3000太郎",
        "ﾔﾏﾀﾞ",
    ],
    "王小東": ["小東"],
    "Hong^Gildong=洪^吉洞=홍^길동": ["길동", "홍길동"],
    "शर्मा^राम": ["राम"],
    "مُحَمَّد": ["محمد"],
    "ΠΑΠΆΣ^ΝΊΚΟΣ": ["νικος"],
}
NOTHING = ["ones", "mary smith", "%", "_", "#", "ab-1", "#ab-12", "म"]


def draft(**identity):
    return studies.Draft(Submission(), StudyIdentity.model_validate(identity), False)


def found(connection, text, **more):
    page = search.page(connection, StudyFilter(search=text, **more), None, None)
    return [study.identity.patient.name for study in page.items][::-1]


@pytest.mark.parametrize("few", [3000, 2, 1], ids=["rare", "rare together", "common"])
def test_a_name_is_found_by_any_of_its_words_however_it_is_spelt(database, monkeypatch, few):
    monkeypatch.setattr(search, "_FEW", few)
    drafts = [draft(patient={"name": name}) for name in NAMES]
    drafts.append(draft(patient={"name": "Coded", "id": "Ab-12"}, accession="äCc 7"))
    with database.write() as connection:
        studies.add(connection, [studies.NewStudy("key:a", one) for one in drafts])
        for text in {*NOTHING}.union(*NAMES.values()):
            assert found(connection, text) == [n for n in NAMES if text in NAMES[n]], text
        for text in ("aB-12", "AB-12", "ÄCC 7"):
            assert found(connection, text) == ["Coded"]
        assert found(connection, "jones", date_to="2001-01-01") == []


def test_the_terms_follow_a_new_revision_and_go_with_the_study(database):
    first = draft(patient={"name": "Wrong^Name", "id": "p1"})
    second = replace(first, identity=StudyIdentity(patient={"name": "Right^Name"}))
    with database.write() as connection:
        [new] = studies.add(connection, [studies.NewStudy("key:a", first)])
        studies.revise(connection, new.id, 1, second)
        assert set(connection.scalars(select(search_terms.c.term))) == {"right", "name"}
        erasure.erase(connection, new.id)
        assert connection.execute(select(search_terms)).all() == []


@given(st.text(max_size=200))
def test_every_name_finds_itself(name):
    assert set(typed_words(name)) <= findable_words(name)
