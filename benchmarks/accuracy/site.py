"""The table of docs/validation/site.md."""

from pathlib import Path

from myopolar_train.site.adaptation.adapt import adapt, validation_table
from myopolar_train.site.adaptation.plan import AdaptOptions
from myopolar_train.site.cohort.loading import load_cases


def tables(real_data: Path | None) -> dict[str, str]:
    """Each table by the name of its mark. Without the public patient data there is none."""
    if real_data is None:
        return {}
    adapted = adapt(load_cases(real_data / "spectf" / "cohort.csv"), AdaptOptions())
    return {"site-spectf": validation_table(adapted.bundle.perfusion, "patients")}
