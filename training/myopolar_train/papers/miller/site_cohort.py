"""The paper's method on a site's own cohort."""

from collections.abc import Sequence

from myopolar.inference.bundle import STARTERS, Bundle
from myopolar_train.core.cases import Case
from myopolar_train.models.cad.bundling import fit_network, with_network
from myopolar_train.models.cad.examples import CadExamples
from myopolar_train.models.cad.strategies import BEST_IN_THE_PAPER, Strategy
from myopolar_train.models.cad.training import EPOCHS
from myopolar_train.papers.miller import comparison
from myopolar_train.papers.miller.comparison import strategy_tables
from myopolar_train.site.provenance import evidence_of, site_bundle


def fit_cad_bundle(
    cases: Sequence[Case], seed: int, epochs: int | None, strategy: Strategy = BEST_IN_THE_PAPER
) -> Bundle:
    """The starter, with a CAD network that is trained on these cases alone."""
    starter = Bundle.read(STARTERS["perfusion"])
    examples = CadExamples.of(starter, cases)
    evidence = evidence_of(examples.cases, trained=True)
    fitted = fit_network(examples, strategy, evidence, seed, epochs or EPOCHS)
    manifest = with_network(starter.perfusion, fitted.network).model_copy(update={"name": "cad"})
    files = {**starter.files, **fitted.files}
    return site_bundle(manifest, files, examples.cases, ("weights", "calibration"))


def compare_on_cohort(
    cases: Sequence[Case], seed: int, epochs: int | None, held_out_site: str | None = None
) -> dict[str, str]:
    """The three strategies as Markdown tables, by name."""
    examples = CadExamples.of(Bundle.read(STARTERS["perfusion"]), cases)
    run = comparison.compare_strategies(examples, held_out_site, seed, epochs or EPOCHS)
    counted = (
        f"Trained on {len(run.training)} studies and tested on {len(run.external)}, holding out "
        f"site {run.site}. Left out for known CAD, no stress map or no CAD label: "
        f"{len(cases) - len(examples)}."
    )
    tables = strategy_tables([run])
    return tables | {"cad-strategies": f"{counted}\n\n{tables['cad-strategies']}"}
