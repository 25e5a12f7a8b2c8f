"""Commands on simulated studies: simulate, samples and phantom."""

from pathlib import Path

import click

from myopolar.cohorts.reader import read_cohort
from myopolar.domain.errors import MyopolarError
from myopolar_train.cli.options import train_extra
from myopolar_train.core.builds import stamped_onnx, this_build
from myopolar_train.simulation.maps.files import write_samples, write_simulated_cohort


@click.command()
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option("--studies", type=click.IntRange(1), help="By default 1000, or 1525 with --cad.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option(
    "--cad",
    is_flag=True,
    help="Upright and supine stress with angiography, from four sites, as in Miller et al., 2023.",
)
def simulate(out: Path, studies: int | None, seed: int, cad: bool) -> None:
    """Write a cohort file of rest and stress studies with their truth, and its grids beside it."""
    if out.exists() and not _is_simulated(out):
        raise click.UsageError(f"{out} exists and is not a simulated cohort. Name another file.")
    if cad:
        from myopolar_train.simulation.maps.cad_cohort import PAPER_STUDIES, write_cad_cohort

        write_cad_cohort(out, studies := studies or PAPER_STUDIES, seed)
    else:
        write_simulated_cohort(out, studies := studies or 1000, seed)
    click.echo(f"Wrote {studies} simulated studies to {out}.")


def _is_simulated(cohort: Path) -> bool:
    try:
        return all(study.origin == "simulated" for study in read_cohort(cohort))
    except MyopolarError:
        return False


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def samples(folder: Path) -> None:
    """Write the sample polar maps."""
    for path in write_samples(folder):
        click.echo(path)


@click.group()
def phantom() -> None:
    """Write phantoms as DICOM; train the ventricle's networks."""


@phantom.command()
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--gates", type=click.IntRange(6, 32), help="Gate the scans. Summed by default.")
def sample(out: Path, gates: int | None) -> None:
    """Write stress.dcm and rest.dcm of a simulated patient with LAD ischaemia."""
    from myopolar_train.simulation.volumes.dicom import to_dicom
    from myopolar_train.simulation.volumes.pairs import sample_scans
    from myopolar_train.simulation.volumes.scan import beat

    out.mkdir(parents=True, exist_ok=True)
    for phase, scan in sample_scans(contractions=beat(gates) if gates else None).items():
        path = out / f"{phase}.dcm"
        path.write_bytes(to_dicom(scan.voxels, phase))
        click.echo(f"{path}: EDV {scan.edv_ml:.0f} mL, ESV {scan.esv_ml:.0f} mL, EF {scan.ef:.0f}%")


@phantom.command()
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option("--phantoms", type=click.IntRange(1), default=14_000, show_default=True)
@click.option("--steps", type=click.IntRange(30), default=8_000, show_default=True)
def train(out: Path, phantoms: int, steps: int) -> None:
    """Train the ventricle network and write it as ONNX. The defaults made the shipped one."""
    with train_extra():
        from myopolar_train.models.ventricle.examples import examples, infarct_examples
        from myopolar_train.models.ventricle.training import fit, tune, ventricle_onnx

    build = this_build()
    out.parent.mkdir(parents=True, exist_ok=True)
    fitted = fit(examples(0, phantoms), steps)
    more = max(phantoms // 10, 1)
    usual, infarcts = examples(phantoms, more), infarct_examples(phantoms + more, more)
    network = tune(fitted, usual, infarcts, steps // 4)
    out.write_bytes(stamped_onnx(ventricle_onnx(network), build))


@phantom.command()
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option("--phantoms", type=click.IntRange(1), default=7_000, show_default=True)
@click.option("--steps", type=click.IntRange(30), default=3_200, show_default=True)
def train_orientation(out: Path, phantoms: int, steps: int) -> None:
    """Train the orientation network and write it as ONNX. The defaults made the shipped one."""
    with train_extra():
        from myopolar_train.models.ventricle import orientation

    build = this_build()
    out.parent.mkdir(parents=True, exist_ok=True)
    network = orientation.fit_orientation(*orientation.right_way_examples(phantoms), steps)
    out.write_bytes(stamped_onnx(orientation.orientation_onnx(network), build))


@phantom.command()
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option("--phantoms", type=click.IntRange(1), default=2_000, show_default=True)
@click.option("--steps", type=click.IntRange(30), default=1_600, show_default=True)
def train_contraction(out: Path, phantoms: int, steps: int) -> None:
    """Train the network of thickening and motion. The defaults made the shipped one."""
    with train_extra():
        from myopolar_train.models.ventricle import contraction

    build = this_build()
    out.parent.mkdir(parents=True, exist_ok=True)
    network = contraction.fit_contraction(*contraction.gated_examples(0, phantoms), steps)
    out.write_bytes(stamped_onnx(contraction.contraction_onnx(network), build))
