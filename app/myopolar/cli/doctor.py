"""`myopolar doctor`."""

import click


@click.command()
def doctor() -> None:
    """Check the database, broker, workers, bundles, GPU and destinations, and say what to mend.

    It changes nothing and sends no result. The exit status is 1 if there is a fault.
    """
    import logging

    from myopolar.service.doctor import examine
    from myopolar.settings import load_settings

    logging.basicConfig(handlers=[logging.NullHandler()])  # libraries' logs would quote URLs
    faults = 0
    for check in examine(load_settings()):
        faults += check.state == "fault"
        click.echo(f"{check.state:<8} {check.part}: {check.message}")
        for one in check.comparisons:
            click.echo(
                f"{'':<11}{one.network:<16} batch {one.batch:>2}   difference {one.difference:.1e}"
                f"   CPU {one.cpu_ms:7.2f} ms   GPU {one.gpu_ms:7.2f} ms"
            )
    if faults:
        raise click.ClickException(f"Faults found: {faults}.")
