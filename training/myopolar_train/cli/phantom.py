"""`myopolar-train phantom`: simulated volumes, and the network that is trained on them."""

from pathlib import Path

import click

from myopolar_train.cli.extra import train_extra


@click.group()
def phantom() -> None:
    """Write phantoms as DICOM; train the ventricle network."""


@phantom.command()
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--gates", type=click.IntRange(6, 32), help="Gate the scans. Summed by default.")
def sample(out: Path, gates: int | None) -> None:
    """Write stress.dcm and rest.dcm of a simulated patient with LAD ischaemia."""
    from myopolar_train.phantom.dicom import to_dicom
    from myopolar_train.phantom.sample import sample_scans
    from myopolar_train.phantom.scan import beat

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
        from myopolar_train.ventricle.examples import examples, infarct_examples
        from myopolar_train.ventricle.fit import export, fit, tune

    out.parent.mkdir(parents=True, exist_ok=True)
    fitted = fit(examples(0, phantoms), steps)
    more = max(phantoms // 10, 1)
    usual, infarcts = examples(phantoms, more), infarct_examples(phantoms + more, more)
    export(tune(fitted, usual, infarcts, steps // 4), out)
