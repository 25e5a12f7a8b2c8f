"""`myopolar-train`. Each command imports PyTorch only when it runs."""

import click

from myopolar.cli.group import Commands
from myopolar_train.cli.mde import mde, mde_sample, mde_starter
from myopolar_train.cli.papers import compare, fit
from myopolar_train.cli.simulate import phantom, samples, simulate
from myopolar_train.cli.site import adapt, cohort, evaluate
from myopolar_train.cli.starter import starter


@click.group(
    cls=Commands,
    commands=[
        adapt,
        cohort,
        compare,
        evaluate,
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
