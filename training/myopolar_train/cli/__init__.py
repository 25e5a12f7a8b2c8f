"""`myopolar-train`. Each command has its own module, and imports PyTorch only when it runs."""

import click

from myopolar.cli.group import Commands
from myopolar_train.cli.adapt import adapt
from myopolar_train.cli.cohort import cohort
from myopolar_train.cli.compare import compare
from myopolar_train.cli.evaluate import evaluate
from myopolar_train.cli.figures import figures
from myopolar_train.cli.fit import fit
from myopolar_train.cli.mde import mde, mde_sample, mde_starter
from myopolar_train.cli.phantom import phantom
from myopolar_train.cli.simulate import samples, simulate
from myopolar_train.cli.starter import starter


@click.group(
    cls=Commands,
    commands=[
        adapt,
        cohort,
        compare,
        evaluate,
        figures,
        fit,
        mde,
        mde_sample,
        mde_starter,
        phantom,
        samples,
        simulate,
        starter,
    ],
)
def main() -> None:
    """Simulate studies, and build and measure bundles."""
