"""The paper's method on a site's own cohort."""

from collections.abc import Sequence

from myopolar.inference.bundle import STARTERS, Bundle
from myopolar_train.adaptation.site import evidence_of, site_bundle
from myopolar_train.cad import comparison
from myopolar_train.cad.bundling import fit_network, with_network
from myopolar_train.cad.examples import Examples
from myopolar_train.cad.folds import EPOCHS
from myopolar_train.cad.strategies import BEST_IN_THE_PAPER, Strategy
from myopolar_train.cad.tables import comparison_tables
from myopolar_train.cohort.cases import Case


def fit(
    cases: Sequence[Case], seed: int, epochs: int | None, strategy: Strategy = BEST_IN_THE_PAPER
) -> Bundle:
    """The starter, with a CAD network that is trained on these cases alone."""
    starter = Bundle.read(STARTERS["perfusion"])
    examples = Examples.of(starter, cases)
    evidence = evidence_of(examples.cases, trained=True)
    fitted = fit_network(examples, strategy, evidence, seed, epochs or EPOCHS)
    manifest = with_network(starter.perfusion, fitted.network).model_copy(update={"name": "cad"})
    files = {**starter.files, **fitted.files}
    return site_bundle(manifest, files, examples.cases, ("weights", "calibration"))


def compare(
    cases: Sequence[Case], seed: int, epochs: int | None, held_out_site: str | None = None
) -> dict[str, str]:
    """The three strategies as Markdown tables, by name."""
    examples = Examples.of(Bundle.read(STARTERS["perfusion"]), cases)
    run = comparison.compare(examples, held_out_site, seed, epochs or EPOCHS)
    counted = (
        f"Trained on {len(run.training)} studies and tested on {len(run.external)}, holding out "
        f"site {run.site}. Left out for known CAD, no stress map or no CAD label: "
        f"{len(cases) - len(examples)}."
    )
    tables = comparison_tables([run])
    return tables | {"cad-strategies": f"{counted}\n\n{tables['cad-strategies']}"}
