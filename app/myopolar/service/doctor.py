"""Each part of an installation, checked without changing it. No message quotes a secret."""

import asyncio
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple
from zipfile import BadZipFile

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from myopolar.domain.errors import MyopolarError, RefusedError, UndeliveredError
from myopolar.domain.submission import Kind
from myopolar.inference import gpu
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.scope import lacks_cameras
from myopolar.jobs.broker import Broker
from myopolar.jobs.delivery.probe import probe
from myopolar.service import oidc
from myopolar.service.models import verify
from myopolar.settings import Device, Provider, Settings
from myopolar.store import accounts, bundles, deliveries, schema, workers
from myopolar.store.database import Database

ROUTES = Path("/proc/net/route")

_RECENT_DELIVERIES = 200
_ENGINES = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}


class Check(NamedTuple):
    """With a `warning`, studies are still analysed."""

    part: str
    state: Literal["ok", "warning", "fault", "skipped"]
    message: str
    comparisons: Sequence[gpu.Comparison] = ()


def examine(settings: Settings) -> Iterator[Check]:
    """Every check, as soon as it is made. A fault in one part does not hide the others."""
    in_use = {kind: Bundle.read(folder) for kind, folder in STARTERS.items()}
    try:
        with closing(Database(settings, create=False, migrate=False)) as database:
            yield from _store(settings, database, in_use)
    except (MyopolarError, DBAPIError, OSError) as error:
        yield Check("database", "fault", _cause_of_outage(error))
        yield Check("schema, workers, bundles", "skipped", "They need the database.")
    yield _broker(settings)
    if settings.oidc:
        yield _provider(settings.oidc)
    for kind, bundle in in_use.items():
        yield _gpu(f"{kind} on GPU", bundle, settings.device)
    for name, destination in settings.destinations.items():
        try:
            yield Check(f"destination {name}", "ok", probe(destination, settings.dicom_ae_title))
        except UndeliveredError as error:
            yield Check(f"destination {name}", "fault", str(error))
    yield from _senders(settings)


def _store(settings: Settings, database: Database, in_use: dict[Kind, Bundle]) -> Iterator[Check]:
    """Also puts the active bundles in `in_use`."""
    with database.read() as connection:
        version = schema.version_of(connection)
        yield Check("database", "ok", f"{_ENGINES[connection.dialect.name]} answers.")
        if version != schema.VERSION:
            cure = "Back up, then run `myopolar migrate`."
            if version > schema.VERSION:
                cure = "Upgrade this installation."
            has = f"It has {version or 'none'}, and this release needs {schema.VERSION}."
            yield Check("schema", "fault", f"{has} {cure}")
            yield Check("workers, bundles", "skipped", "They need the schema.")
            return
        yield Check("schema", "ok", version)
        yield _ledger(database.ledger_file)
        yield _workers(settings, connection)
        if settings.oidc:
            yield _local_accounts(connection)
        for kind in STARTERS:
            yield _bundle(connection, kind, in_use)
        for (name, status), count in deliveries.backlog(connection).items():
            if status == "failed" and count and name in settings.destinations:
                cure = "`myopolar deliveries list --status failed` says why."
                yield Check(f"deliveries to {name}", "warning", f"{count} failed. {cure}")
        for name, reasons in deliveries.stopped_by_scope(connection, _RECENT_DELIVERIES).items():
            said = f"{len(reasons)} recent studies went without an opinion. The last: {reasons[0]}"
            yield Check(f"scope for {name}", "warning", f"{said} See docs/reference/training.md.")


def _cause_of_outage(error: Exception) -> str:
    """The driver's own words can quote parts of the URL."""
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}. Run this as the user who runs the service."
    if isinstance(error, DBAPIError):
        return "It refuses a query. Connect as the user who owns its tables."
    return str(error)


def _ledger(file: Path) -> Check:
    there = next(path for path in (file, *file.parents) if os.access(path, os.F_OK))
    if os.access(there, os.W_OK) and (there == file or there.is_dir()):
        return Check("ledger", "ok", f"{file.parent} can be written.")
    harm = "so a restore would undo erasures and revocations"
    cure = "Set MYOPOLAR_DATA_DIR to a folder that this user can write."
    return Check("ledger", "warning", f"{file.parent} cannot be written, {harm}. {cure}")


def _workers(settings: Settings, connection: Connection) -> Check:
    if alive := workers.alive(connection, within_s=settings.lease_s):
        return Check("workers", "ok", ", ".join(f"{w.name} on {w.provider}" for w in alive))
    cure = f"Start `myopolar {'worker' if settings.broker_url else 'serve'}`, or read its log."
    return Check("workers", "fault", f"None has been ready in {settings.lease_s:g} s. {cure}")


def _bundle(connection: Connection, kind: Kind, in_use: dict[Kind, Bundle]) -> Check:
    part = f"{kind} bundle"
    if not (active := bundles.active(connection).get(kind)):
        return Check(part, "fault", "None is active. Run `myopolar migrate`.")
    name = f"{active.name} {active.version} ({active.sha256[:12]})"
    try:
        verify(bundle := bundles.load(connection, active.sha256))
    except (RefusedError, BadZipFile) as error:
        cure = "Choose another with `myopolar models use`, or restore a backup."
        return Check(part, "fault", f"{name} does not load: {error} {cure}")
    in_use[kind] = bundle
    if kind == "perfusion" and lacks_cameras(bundle.perfusion.scope):
        cure = "Export the cohort and adapt again."
        return Check(part, "warning", f"{name} records no camera, so it takes any. {cure}")
    return Check(part, "ok", f"{name} loads.")


def _broker(settings: Settings) -> Check:
    if settings.broker_url is None:
        return Check("broker", "ok", "None is set, so `myopolar serve` analyses by itself.")
    if fault := Broker(settings).fault():
        return Check("broker", "fault", fault)
    return Check("broker", "ok", "It answers.")


def _provider(provider: Provider) -> Check:
    try:
        return Check("sign-in provider", "ok", asyncio.run(oidc.probe(provider)))
    except MyopolarError as error:
        return Check("sign-in provider", "fault", str(error))


def _local_accounts(connection: Connection) -> Check:
    if count := sum(
        bool(a.password_hash) and a.role != "submit" for a in accounts.every(connection)
    ):
        return Check("local accounts", "ok", f"{count} can read while the provider is down.")
    cure = "Make one with `myopolar users create`."
    return Check("local accounts", "warning", f"None can read while the provider is down. {cure}")


def _gpu(part: str, bundle: Bundle, device: Device) -> Check:
    if device == "cpu":
        return Check(part, "skipped", "MYOPOLAR_DEVICE is cpu.")
    if device == "auto" and not gpu.has_nvidia_driver():
        return Check(part, "skipped", "No NVIDIA driver is installed, so the CPU is used.")
    comparisons, fault = gpu.check_gpu(bundle)
    if not fault:
        return Check(part, "ok", f"{bundle.manifest.name} agrees with the CPU.", comparisons)
    if device == "auto":
        return Check(part, "warning", f"The CPU is used. {fault} {gpu.CURE}", comparisons)
    return Check(part, "fault", f"{fault} {gpu.CURE}", comparisons)


def _senders(settings: Settings) -> Iterator[Check]:
    """Rootless Docker shows every peer as the gateway, which tempts an operator to list that."""
    routes = ROUTES.read_text().splitlines()[1:] if ROUTES.exists() else []
    gateways = {socket.inet_ntoa(struct.pack("=I", int(r.split()[2], 16))) for r in routes}
    for sender in settings.dicom_senders:
        if sender.host in gateways:
            yield Check(
                f"sender {sender.ae_title}",
                "warning",
                f"{sender.host} is the gateway. Under rootless Docker every machine has that "
                "address, so any could send. See Rootless Docker in docs/guide/operate.md.",
            )
