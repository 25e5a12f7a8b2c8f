"""The table of docs/site.md."""

from pathlib import Path

from myopolar_train.adaptation.account import validation_table
from myopolar_train.adaptation.adapt import adapt
from myopolar_train.adaptation.plan import Options
from myopolar_train.cohort.cases import load_cases


def site_tables(real_data: Path | None) -> dict[str, str]:
    """Each table by the name of its mark. Without the public patient data there is none."""
    if real_data is None:
        return {}
    adapted = adapt(load_cases(real_data / "spectf" / "cohort.csv"), Options())
    return {"site-spectf": validation_table(adapted.bundle.perfusion, "patients")}
