"""`myopolar listen`, `myopolar deliveries` and `myopolar pairs`."""

import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from myopolar.cli.group import open_service, starting
from myopolar.domain.caller import OPERATOR

if TYPE_CHECKING:
    from myopolar.domain.stored import StoredStudy


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=11112, show_default=True)
def listen(host: str, port: int) -> None:
    """Receive DICOM from MYOPOLAR_DICOM_SENDERS. It stores, and the workers do the rest."""
    import logging

    with starting():
        from myopolar.exchange.listener import listening
        from myopolar.logs import configure_logs

    configure_logs()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with listening(open_service(create=True), host, port) as server:
        logging.getLogger(__name__).info("listening", extra={"facts": {"host": host, "port": port}})
        server.serve_forever()


@click.group()
def deliveries() -> None:
    """See what became of results, and send them again."""


@deliveries.command("list")
@click.option("--status", type=click.Choice(["pending", "sent", "withheld", "skipped", "failed"]))
@click.option("--destination")
@click.option("--limit", type=click.IntRange(1, 1000), default=100, show_default=True)
def list_deliveries(**wanted: Any) -> None:
    """Show each delivery's id, study, destination and state, newest first."""
    from myopolar.service.deliveries import page
    from myopolar.store.deliveries import DeliveryFilter

    for one in page(open_service(), OPERATOR, DeliveryFilter.model_construct(**wanted)):
        withheld = one.withheld and f"Withheld: {'; '.join(one.withheld)}."
        what = f"final {one.final_version}" if one.final_version else f"revision {one.revision}"
        facts = (one.id, one.study_id, what, one.destination, one.status)
        notes = filter(None, (f"attempts {one.attempts}", one.detail, one.answer, withheld))
        click.echo("\t".join(map(str, (*facts, *notes))))


@deliveries.command()
@click.argument("delivery_ids", nargs=-1, required=True, type=click.IntRange(1, 2**53))
def retry(delivery_ids: tuple[int, ...]) -> None:
    """Have the running service send these again now."""
    from myopolar.service.deliveries import retry

    service = open_service()
    for delivery_id in delivery_ids:
        click.echo(f"{delivery_id}\t{retry(service, OPERATOR, delivery_id).status}")


@click.group()
def pairs() -> None:
    """See and settle rest and stress studies that only a person can pair, or undo a pair."""


@pairs.command("list")
def list_pairs() -> None:
    """Show each waiting study with its candidates, and its rivals for them."""
    from myopolar.service.pairing import Pairing

    for pair in Pairing(open_service()).ambiguous(OPERATOR):
        roles = {"study": [pair.study], "  candidate": pair.candidates, "  rival": pair.rivals}
        for role, halves in roles.items():
            for half in halves:
                facts = (half.id, half.phase, half.patient.id, half.study_date, half.accession)
                click.echo("\t".join((role, *(str(fact or "-") for fact in facts), half.status)))


@pairs.command()
@click.argument("study_id")
@click.option("--with", "partner_id", help="The candidate that gets a revision with both phases.")
@click.option("--alone", is_flag=True, help="Pair it with none.")
def settle(study_id: str, partner_id: str | None, alone: bool) -> None:
    """Say which study STUDY_ID belongs with."""
    from myopolar.service.pairing import Pairing

    if alone == bool(partner_id):
        raise click.UsageError("Give either --with ID or --alone.")
    _echo(Pairing(open_service()).settle(OPERATOR, study_id, partner_id))


@pairs.command()
@click.argument("study_id")
def undo(study_id: str) -> None:
    """Part the pair that STUDY_ID is, or is a half of. Each half is analysed alone."""
    from myopolar.service.pairing import Pairing

    _echo(Pairing(open_service()).undo(OPERATOR, study_id))


def _echo(study: "StoredStudy") -> None:
    click.echo(f"{study.id}\trevision {study.revision}\t{study.status}")
