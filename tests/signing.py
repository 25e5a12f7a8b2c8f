"""Signers, and what they sign."""

from myopolar.domain.caller import Caller
from myopolar.domain.final import Signing

FIRST = Caller("user:first", "read", "Test^One")
SECOND = Caller("user:second", "read", "Test^Two")
INFERIOR = [3 if number in (4, 10, 15) else 0 for number in range(1, 18)]


def signing(verdict, perfusion=None, impression=None):
    said = impression or f"Read as {verdict}."
    return Signing.model_validate({"verdict": verdict, "perfusion": perfusion, "impression": said})


NORMAL = signing("normal", {"abnormal": False})
ABNORMAL = signing(
    "abnormal",
    {
        "abnormal": True,
        "stress": {"abnormal": True, "scores": INFERIOR},
        "rest": {"abnormal": False, "scores": [min(score, 1) for score in INFERIOR]},
    },
    "Inferior ischaemia.\nDiscussed with the referrer.",
)
