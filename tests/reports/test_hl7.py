import re
from base64 import b64decode
from dataclasses import replace
from functools import cache

import hl7
import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_components, parse_message
from hypothesis import given as for_all
from hypothesis import strategies as st
from pypdfium2 import PdfDocument

from myopolar.reports.hl7 import hl7_message
from tests.exchange.evidence import PARTS, fitted, with_two_defects
from tests.reports.test_pdf import words
from tests.reports.test_release import released


def validate(message):
    """Against hl7apy's tables of v2.5.1: structure, cardinality, data types and lengths.

    It reads any OBX-5 as a string of at most 199 characters, so those are checked by their own
    types. It also holds ED's data to 65,536, where OBX-5 may be as long as its value needs.
    """
    strict, bare = VALIDATION_LEVEL.STRICT, hl7.parse(str(message))
    for observation in bare.segments("OBX"):
        kind = str(observation[2])
        for value in str(observation[5]).split("~"):
            parse_components(value[:65_000], kind, "2.5.1", validation_level=strict)
        observation[5] = "X"
    parsed = parse_message(str(bare), validation_level=strict)
    assert (parsed.name, parsed.version, parsed.validate()) == ("ORU_R01", "2.5.1", True)
    assert parsed.to_er7().count("\r") == len(message) - 1  # it drops what fits no group


def fields(message, segment, number):
    return [str(one[number]) for one in message.segments(segment)]


def text_of(message):
    lines = fields(message, "OBX", 5)[0].split("~")
    return "\n".join(map(message.unescape, lines))


def printed(message):
    kind, _, data = fields(message, "OBX", 5)[-1].rpartition("^")
    assert kind == "^Application^PDF^Base64"
    return " ".join(map(words, PdfDocument(b64decode(data, validate=True))))


def parsed(given):
    return hl7.parse(hl7_message(given, "N1", b"%PDF").decode())


@cache
def bare_release():
    return replace(released(fitted(), True, patient={}), outputs=[])


def test_an_opinion_is_valid_and_holds_the_reports_figures():
    report = with_two_defects(fitted(*PARTS))
    patient = {"id": "P1", "name": "A^B^C^Dr^Jr=模擬^患者", "birth_date": "1950-03-04", "sex": "F"}
    message = parsed(released(report, False, patient=patient, accession="A7"))
    validate(message)
    assert str(message.segment("PID")) == "PID|1||P1^^^^MR||A^B^C^Jr^Dr~模擬^患者||19500304|F"
    assert [message[f"OBR.F{n}"] for n in (3, 18, 24, 25)] == ["N1", "A7", "NMS", "P"]
    assert text_of(message).startswith(report.impression)
    rows = [[str(one[n]) for n in (2, 3, 4, 5, 6, 8)] for one in message.segments("OBX")]
    assert rows[1] == ["CWE", "121071^Finding^DCM", "", "263654008^Abnormal^SCT", "", "A"]
    assert len({(name.split("^")[0], sub_id) for _, name, sub_id, *_ in rows}) == len(rows)
    numbers = {name: float(value) for kind, name, _, value, *_ in rows if kind == "NM"}
    assert numbers["sss^Summed scores: Summed stress score^99MYOPOLAR"] == report.sss
    probability = "122157^LAD territory defect: Probability^DCM"
    assert numbers[probability] == report.vessels["LAD"].defect.probability
    assert {(r[3], r[4]) for r in rows if r[1].startswith("70822001^")} == {
        ("31", "%^percent^UCUM")
    }


@pytest.mark.parametrize(
    ("patient", "expected"),
    [
        ({"id": '""', "issuer": "2.999.7"}, "\\X22\\\\X22\\^^^&2.999.7&ISO^MR||^^^^^^U"),
        (
            {"id": "1^2", "issuer": "https://a.example/?b&c"},
            "1\\S\\2^^^&https://a.example/?b\\T\\c&URI^MR",
        ),
        ({"id": "1", "issuer": "A~B", "name": "C|D^E&F"}, "1^^^A\\R\\B^MR||C\\F\\D^E\\T\\F"),
    ],
)
def test_a_patients_details_stay_in_their_fields(patient, expected):
    message = parsed(replace(released(fitted(), True, patient=patient), outputs=[]))
    assert str(message.segment("PID")).startswith(f"PID|1||{expected}")
    validate(message)


def test_a_study_with_no_patient_id_names_no_patient():
    message = parsed(bare_release())
    assert "PID|" not in str(message)
    validate(message)


@for_all(st.text(st.sampled_from('|^~\\&\r\n\x0b\x1c\x00\t\x7f".FXbr0ü模😀 '), min_size=1))
def test_any_text_stays_text(said):
    data = hl7_message(replace(bare_release(), impression=f"<{said}>"), "N1")
    assert not re.search(rb"[\x00-\x0c\x0e-\x1f\x7f]", data)
    message = hl7.parse(data.decode())
    assert [str(segment[0]) for segment in message] == ["MSH", "ORC", "OBR", *["OBX"] * 3]
    assert message["OBX.F11"] == "P"
    assert text_of(message).startswith("\n".join(f"<{said}>".splitlines()))
