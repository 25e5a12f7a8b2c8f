"""An MRI evaluation as files, and as the tables of the terminal and of docs/mde.md."""

from pathlib import Path

from myopolar.cohorts.spreadsheet import write_csv
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar_train.evaluation import page
from myopolar_train.evaluation.outputs import Estimate
from myopolar_train.figures.tables import table
from myopolar_train.mde.crossvalidation import train
from myopolar_train.mde.evaluation import VIEWS, Findings, evaluate
from myopolar_train.mde.folders import Labelled, read_folder
from myopolar_train.mde.simulation.studies import simulate
from myopolar_train.mde.tuning import Recipe

_CONFUSION = "confusion.csv"
_TEST_SEEDS = range(4_000_000, 4_000_200)  # used for nothing else


def write_summary(folder: Path, found: Findings) -> str:
    """Write the page, its JSON and the confusion matrix; return what to print."""
    page.write(folder, found.evaluation)
    header, *rows = found.confusion.rows()
    write_csv(folder / _CONFUSION, header, rows)
    written = f"Wrote {page.PAGE}, {page.DATA} and {_CONFUSION} in {folder}."
    return "\n\n".join((_both(found), *found.evaluation.notes, written))


def _measures(found: Findings) -> str:
    """The main figures, as scanned and shifted."""
    columns = []
    for suffix in VIEWS:
        study, slices = (found.evaluation.outputs[n + suffix].overall for n in ("study", "slices"))
        columns.append(
            {
                "Slice AUC": _estimate(slices.auc),
                "Slice calibration error": f"{slices.calibration_error:.3f}",
                "Patient AUC": _estimate(study.auc),
                "Patient accuracy": f"{found.accuracy[suffix]:.3f}",
                "Patient sensitivity": _estimate(study.sensitivity),
                "Patient specificity": _estimate(study.specificity),
            }
        )
    kind = "simulated studies" if found.evaluation.origin == "simulated" else "patients' studies"
    header = [f"{found.evaluation.studies} {kind}", *map(str.capitalize, VIEWS.values())]
    return table(header, ([name, *(column[name] for column in columns)] for name in columns[0]))


def tables(real_data: Path | None) -> dict[str, str]:
    """The tables of docs/mde.md, by their marks."""
    starter = Bundle.read(STARTERS["mde"])
    simulated = evaluate(starter, Labelled([*map(simulate, _TEST_SEEDS)], "the simulator's"))
    found = {"mde-simulated": _matrix(simulated)}
    if real_data:
        emidec = read_folder(real_data / "emidec")
        found["mde-starter"] = _both(evaluate(starter, emidec))
        found["mde-tuned"] = _both(train(emidec, Recipe()).findings)
    return found


def _both(found: Findings) -> str:
    return f"{_measures(found)}\n\n{_matrix(found)}"


def _matrix(found: Findings) -> str:
    header, *rows = found.confusion.rows()
    return table(header, rows)


def _estimate(found: Estimate | None) -> str:
    return "{value:.3f} ({low:.2f} to {high:.2f})".format_map(found) if found else "too few cases"
