"""What an adaptation did, in words and tables."""

from collections.abc import Iterator

from myopolar.inference.manifest import Calibration, Figures, PerfusionManifest
from myopolar_train.adaptation.adapt import Adaptation
from myopolar_train.adaptation.table import PARTS
from myopolar_train.evaluation.perfusion import TITLES
from myopolar_train.figures.tables import table


def account(adaptation: Adaptation) -> str:
    """As Markdown."""
    bundle, cohort, plan, tuned = adaptation
    manifest = bundle.perfusion
    whose = "simulated" if cohort.cases[0].origin == "simulated" else "patients"
    tuning = "kept, as it helped" if tuned else "dropped, as it did not clearly help"
    facts = [
        f"Fitted on ({whose}): {cohort.summary()}.",
        f"Scope: {'; '.join(map(str, plan.scope))}.",
        f"Own normal limits: {'; '.join(sorted(map(str, plan.with_limits))) or 'too few normals'}.",
        f"Fine-tuning: {tuning if plan.may_tune else 'not tried on so few reads'}.",
    ]
    outputs = table(
        ["Output", "Evidence", "Positive", "Negative", "Threshold"],
        (_output_row(name, line, name in plan.counts) for name, line in _calibrations(manifest)),
    )
    measured = [validation_table(manifest, whose)] if manifest.validation else []
    return "\n\n".join(["\n".join(facts), outputs, *measured, *_warnings(manifest)])


def validation_table(manifest: PerfusionManifest, whose: str) -> str:
    """The figures from studies that were not fitted on."""
    first = next(iter(manifest.validation.values()))
    rows = [
        [f"{TITLES[output]}, {name}", *_figure_cells(figures)]
        for output, found in manifest.validation.items()
        for name, figures in (("adapted", found.adapted), ("starter", found.starter))
    ]
    title = f"{first.repeats} × {first.folds} nested folds ({whose})"
    return table([title, "AUC", "95% interval", "Brier score", "Sensitivity", "Specificity"], rows)


def _figure_cells(found: Figures) -> list[str]:
    interval = f"{found.auc_low:.2f} to {found.auc_high:.2f}"
    calls = (f"{share:.0%}" for share in (found.sensitivity, found.specificity))
    return [f"{found.auc:.3f}", interval, f"{found.brier:.3f}", *calls]


def _calibrations(manifest: PerfusionManifest) -> Iterator[tuple[str, Calibration]]:
    yield "study", manifest.study
    for phase, network in manifest.networks.items():
        yield from ((f"{phase} {part}", getattr(network, part)) for part in PARTS)
    if cad := manifest.cad:
        yield "cad", cad.patient
        if cad.vessels:
            yield "cad vessels", cad.vessels


def _output_row(name: str, line: Calibration, labelled: bool) -> list[str]:
    if not labelled:
        return [name, line.evidence, "too few labels", "", ""]
    evidence = line.evidence + ", provisional" * line.provisional
    threshold = f"{line.threshold:g}: {line.threshold_rule}"
    return [name, evidence, str(line.positives), str(line.negatives), threshold]


def _warnings(manifest: PerfusionManifest) -> Iterator[str]:
    for output, found in manifest.validation.items():
        if found.adapted.auc_low <= 0.5:
            yield (
                f"Warning: {TITLES[output]} is not shown to be better than chance. Check that the "
                "labels belong to these studies before you use this bundle."
            )
        elif found.adapted.brier > found.starter.brier and output in ("abnormal", "cad"):
            yield f"Warning: {TITLES[output]} has a worse Brier score than with the starter."
