"""`myopolar import`."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from myopolar.cli.group import open_service

if TYPE_CHECKING:
    from tqdm import tqdm

    from myopolar.service.core import Service
    from myopolar.service.importing import Summary
    from myopolar.settings import Destination

_DAY = click.DateTime(["%Y-%m-%d", "%Y%m%d"])
_POLL_S = 0.25


@click.command("import")
@click.argument("source")
@click.option("--from", "first", type=_DAY, help="The first study date. A PACS needs one.")
@click.option("--to", "last", type=_DAY, help="The last study date. For a PACS, today by default.")
@click.option("--ae-title", default="MYOPOLAR_IMPORT", show_default=True, help="Ours, to a PACS.")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=11113,
    show_default=True,
    help="Where the PACS sends to that title.",
)
@click.option("--wait", is_flag=True, help="Stay until they are analysed, here if no service runs.")
@click.option("--again", is_flag=True, help="Also read what an earlier import has looked at.")
@click.option("--erased", is_flag=True, help="Also bring back studies that were erased here.")
def import_studies(
    source: str,
    first: datetime | None,
    last: datetime | None,
    ae_title: str,
    port: int,
    wait: bool,
    again: bool,
    erased: bool,
) -> None:
    """Import past studies from SOURCE: a folder of DICOM, or a PACS as dicom://AE@HOST:PORT.

    They serve as priors and as a cohort, and are never delivered and never unread. They are
    queued behind today's patients. Run the same command again to go on after a stop.
    """
    from myopolar.exchange.archive.folder import studies_in
    from myopolar.logs import configure_logs
    from myopolar.service.importing import Importer, Summary

    since, until = (moment and moment.date() for moment in (first, last))
    peer = _pacs(source, ae_title, since)
    if since and since > (until or date.max):
        raise click.UsageError("--from is later than --to.")
    configure_logs(quiet=True)
    logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)  # the summary says it better
    service, summary = open_service(create=True), Summary()
    with ExitStack() as stack:
        with _progress("Looking", "queries" if peer else "files") as looking:
            if peer and since:
                from myopolar.exchange.archive.pacs import studies_at
                from myopolar.exchange.archive.retrieval import connected

                senders = service.settings.dicom_senders
                pacs = stack.enter_context(connected(peer, ae_title, port, senders))
                today = datetime.now(UTC).astimezone().date()
                found = studies_at(pacs, since, until or max(since, today), summary, looking.update)
            else:
                found = studies_in(Path(source), summary, looking.update)
        if since or until:
            span = since or date.min, until or date.max
            listed, found = found, [s for s in found if s.day and span[0] <= s.day <= span[1]]
            summary.passed_over["study", "has no date in the range"] += len(listed) - len(found)
        stack.callback(lambda: click.echo("\n".join(_told(summary, len(found)))))
        with _progress("Importing", "studies", len(found)) as importing:
            for _ in Importer(service, summary, again, erased).run(found):
                importing.update()
    if wait:
        _wait(service)
    click.echo("\n".join(_what_follows(service)))
    _check(summary)


def _pacs(source: str, ae_title: str, since: date | None) -> "Destination | None":
    """None for a folder."""
    from pydantic import TypeAdapter, ValidationError

    from myopolar.settings import AeTitle, Destination

    if "://" not in source and Path(source).exists():
        return None
    try:
        peer = Destination.model_validate({"kind": "dicom", "url": source})
    except ValidationError:
        raise click.UsageError(
            f"{source} is neither a folder nor a PACS written as dicom://AE@HOST:PORT."
        ) from None
    try:
        TypeAdapter(AeTitle).validate_python(ae_title)
    except ValidationError:
        raise click.UsageError("An AE title is 1 to 16 ASCII characters.") from None
    if not since:
        raise click.UsageError("Say how far back to look, as in --from 2024-01-01.")
    return peer


def _told(summary: "Summary", found: int) -> Iterator[str]:
    yield f"Found {found:,} {'study' if found == 1 else 'studies'}."
    for fate, count in summary.studies.most_common():
        yield f"{count:>9,}  {fate.value}"
    if left := found - summary.studies.total():
        yield f"{left:>9,}  not reached: run the import again to go on"
    if passed_over := (+summary.passed_over).most_common():
        yield "Passed over:"
    for (unit, reason), count in passed_over:
        yield f"{count:>9,}  × {unit} that {reason}"
    if summary.problems:
        yield "To look into:"
    yield from (f"  {problem}" for problem in summary.problems)


def _progress(doing: str, unit: str, total: int | None = None) -> "tqdm[NoReturn]":
    from tqdm import tqdm

    every_s = 0.1 if sys.stderr.isatty() else 30  # an import of hours is often run into a file
    return tqdm(desc=doing, unit=f" {unit}", total=total, leave=False, mininterval=every_s)


def _wait(service: "Service") -> None:
    """The service may also stop meanwhile."""
    from myopolar.service.importing import analysing, unanalysed

    left, working = unanalysed(service), False
    with ExitStack() as stack, _progress("Analysing", "studies", left) as bar:
        while left:
            if not (working or service.readiness()["workers"]):
                stack.enter_context(analysing(service))
                working = True
            time.sleep(_POLL_S)
            before, left = left, unanalysed(service)
            bar.update(before - left)


def _what_follows(service: "Service") -> Iterator[str]:
    from myopolar.service.importing import statuses, unanalysed

    if not (counts := statuses(service)):
        return
    each = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    yield f"Imported studies now here: {each}."
    if unanalysed(service) and service.readiness()["workers"]:
        yield "The running service is analysing them, behind today's patients."
    elif unanalysed(service):
        yield (
            "No service is running, so they wait in the queue. `myopolar serve` will analyse "
            "them, behind today's patients; so will this command with --wait."
        )
    if days := service.settings.retention_days:
        yield f"Each is erased {days} days after its analysis (MYOPOLAR_RETENTION_DAYS)."


def _check(summary: "Summary") -> None:
    """Fails unless there was something to import and running it again would add nothing."""
    from myopolar.service.importing import Fate

    if summary.incomplete or summary.studies[Fate.UNFETCHED]:
        raise click.ClickException("The import is not complete. See what to look into, above.")
    if not summary.studies:
        raise click.ClickException("There is no DICOM study to import.")
