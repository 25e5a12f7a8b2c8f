"""From a cohort to a site's bundle."""

from typing import NamedTuple

from threadpoolctl import threadpool_limits

from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.manifest import Use
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.scope import outside
from myopolar_train.adaptation.adapter import Adapter
from myopolar_train.adaptation.plan import Options, Plan
from myopolar_train.adaptation.site import scope_of, site_bundle
from myopolar_train.adaptation.validation import cross_validate, summarize
from myopolar_train.cohort.cases import Cohort
from myopolar_train.evaluation.perfusion import answers


class Adaptation(NamedTuple):
    """`cohort` says which studies were used."""

    bundle: Bundle
    cohort: Cohort
    plan: Plan
    tuned: bool


def adapt(cohort: Cohort, options: Options) -> Adaptation:
    """Decide what the labels allow, measure that on unseen patients, then do it on all of them."""
    cohort = cohort.labelled().of_one_origin()
    scope = scope_of(cohort.cases)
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
        repeats, answers(PerfusionAnalyser(starter, "cpu"), cases).by_output, plan
    )
    used: dict[Use, bool] = {
        "limits": bool(plan.with_limits),
        "weights": tuned,
        "calibration": True,
    }
    manifest = manifest.model_copy(update={"scope": scope, "validation": validation})
    bundle = site_bundle(manifest, files, cases, [use for use in used if used[use]])
    return Adaptation(bundle, cohort, plan, tuned)
