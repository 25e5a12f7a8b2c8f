"""`myopolar-train`. Each command has its own module, and imports PyTorch only when it runs."""

import click

from app.cli.group import Commands
from training.cli.adapt import adapt
from training.cli.cohort import cohort
from training.cli.compare import compare
from training.cli.evaluate import evaluate
from training.cli.figures import figures
from training.cli.fit import fit
from training.cli.mde import mde, mde_sample, mde_starter
from training.cli.phantom import phantom
from training.cli.simulate import samples, simulate
from training.cli.starter import starter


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
