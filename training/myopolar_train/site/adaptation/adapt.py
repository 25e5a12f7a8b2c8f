"""From a cohort to a site's bundle, and a summary of what was done."""

from collections.abc import Iterator
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from myopolar.cohorts.measures import interval
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.manifest import Calibration, Figures, PerfusionManifest, Use
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.decision import PARTS
from myopolar.inference.perfusion.scope import outside
from myopolar_train.core.cases import Cohort
from myopolar_train.site.adaptation.adapter import Adapter
from myopolar_train.site.adaptation.plan import AdaptOptions, Plan
from myopolar_train.site.adaptation.validation import cross_validate, summarize
from myopolar_train.site.evaluation.perfusion import TITLES, cohort_opinions
from myopolar_train.site.pages import markdown_table
from myopolar_train.site.provenance import scope_of, site_bundle


class Adaptation(NamedTuple):
    """`cohort` says which studies were used."""

    bundle: Bundle
    cohort: Cohort
    plan: Plan
    tuned: bool


def adapt(cohort: Cohort, options: AdaptOptions) -> Adaptation:
    """Decide what the labels allow, measure that on unseen patients, then do it on all of them."""
    cohort = cohort.labelled().of_one_origin()
    scope = scope_of(cohort.cases, options.same)
    rare = (case for case in cohort.cases if outside(scope, case.study.maps))
    cohort = cohort.without(rare, "out of scope", "Too few patients were imaged in the same way.")
    cases = cohort.cases
    plan = Plan.of(cases, scope, options)
    starter = Bundle.read(STARTERS["perfusion"])
    adapter = Adapter(starter, plan)
    with threadpool_limits(1):  # the matrices are too small to share out
        repeats = cross_validate(adapter, cases, options.seed)
        manifest, files, tuned = adapter.fit(cases)
    validation = summarize(
        repeats, cohort_opinions(PerfusionAnalyser(starter, "cpu"), cases).by_output, plan
    )
    used: dict[Use, bool] = {
        "limits": bool(plan.with_limits),
        "weights": tuned,
        "calibration": True,
    }
    manifest = manifest.model_copy(update={"scope": scope, "validation": validation})
    bundle = site_bundle(manifest, files, cases, [use for use in used if used[use]])
    return Adaptation(bundle, cohort, plan, tuned)


def describe_adaptation(adaptation: Adaptation) -> str:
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
    outputs = markdown_table(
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
    return markdown_table(
        [title, "AUC", "95% interval", "Brier score", "Sensitivity", "Specificity"], rows
    )


def _figure_cells(found: Figures) -> list[str]:
    ends = interval(found.auc_low, found.auc_high)
    calls = (f"{share:.0%}" for share in (found.sensitivity, found.specificity))
    return [f"{found.auc:.3f}", ends, f"{found.brier:.3f}", *calls]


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
