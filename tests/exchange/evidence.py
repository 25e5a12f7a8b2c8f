"""Reports as a site's own bundle would make them."""

from myopolar.domain.mde import MdeReport
from myopolar.domain.report import Defect, Finding, Report
from tests.exchange.desk import sample_report

PARTS = ("study", "maps", "vessels", "segments", "limits", "cad", "vessel_cad")
CAD_PROBABILITY, VESSEL_CAD_PROBABILITY = 0.8123, 0.7456
CAD_SENTENCE = "Obstructive disease is likely."


def fitted(*parts, name="lad-ischaemia"):
    """These parts are site-calibrated and the others simulated."""

    def evidence(part):
        return "site-calibrated" if part in parts else "simulated"

    report = sample_report(name).model_dump()
    cad = {"positive": True, "threshold": 0.5}
    report["abnormal"]["evidence"] = evidence("study")
    for view in report["maps"]:
        view["abnormal"]["evidence"] = evidence("maps")
        view |= {"segments_evidence": evidence("segments"), "limits_evidence": evidence("limits")}
        view["ventricle"] = {"ef": 31, "edv_ml": 200, "esv_ml": 138}
    for vessel in report["vessels"].values():
        vessel["defect"]["evidence"] = evidence("vessels")
        vessel["cad"] = cad | {"probability": VESSEL_CAD_PROBABILITY}
        vessel["cad"]["evidence"] = evidence("vessel_cad")
    report["cad"] = cad | {"probability": CAD_PROBABILITY, "evidence": evidence("cad")}
    report["cad"] |= {"attention": [[0.5] * 20] * 23, "segments": [0.5] * 17}
    findings = [
        Finding(code="low-ef", message="The stress ejection fraction is low (EF 31%)."),
        Finding(code="cad-disagreement", message=CAD_SENTENCE),
    ]
    report["quality"] += findings
    report["verdict"] = "abnormal"
    report["impression"] = " ".join([report["impression"], *(f.message for f in findings)])
    return Report.model_validate(report)


CROSSING = Defect(
    segments=[4, 5, 10, 11, 15],
    territories=["RCA", "LCx"],
    size="large",
    severity="severe",
    pattern="partly-reversible",
)


def with_two_defects(report):
    apex = Defect(
        segments=[17], territories=["LAD"], size="small", severity="mild", pattern="reversible"
    )
    return report.model_copy(update={"defects": [CROSSING, apex], "fixed_percent": 2.9})


def mde_report(evidence, unseen_class_evidence):
    call = {"probability": 0.9, "positive": True, "threshold": 0.5, "evidence": evidence}
    one = {"number": 1, "pattern": "midwall", "probabilities": {"midwall": 1}, "enhancement": 1}
    slices = [one | {"centre": (0, 0)}]
    told = {
        "classes": {"midwall": evidence, "focal": unseen_class_evidence},
        "verdict": "abnormal",
        "quality": [],
        "impression": "Midwall enhancement.",
    }
    return MdeReport(model=sample_report().model, abnormal=call, slices=slices, **told)


LONG_NAMES = (
    "МОДЕЛИРОВАННАЯ-ФАНТОМНАЯ^ИСКУССТВЕННАЯ^СИНТЕТИЧЕСКАЯ",
    "ผู้ป่วยจำลองสำหรับทดสอบ^หุ่นจำลอง",
    "SIMULATED^PHANTOM=模擬\u3000患者^試験用模型=もぎかんじゃ^しけんようもけい",
)
