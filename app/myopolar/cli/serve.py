"""`myopolar serve` and `myopolar worker`."""

import importlib
import signal
import sys

import click

from myopolar.cli.group import starting


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
def serve(host: str, port: int) -> None:
    """Run the service. With no settings it keeps its data in SQLite and analyses by itself."""
    with starting():
        import uvicorn

        from myopolar.logs import configure_logs
        from myopolar.server import UVICORN_OPTIONS, create_app
        from myopolar.service.accounts import Accounts
        from myopolar.service.core import Service
        from myopolar.settings import load_settings

    configure_logs()
    # uvicorn raises the signal again once it has stopped; this lets the service close too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with Service(load_settings()) as service:
        if not service.keys.every():
            click.echo("No key exists yet. Make one: myopolar keys create NAME --role admin")
        if not Accounts(service.database).every():
            click.echo(
                f"The reading room is at http://{host}:{port}/ and has no account yet. "
                "Make one: myopolar users create NAME --role admin"
            )
        with starting():
            api = create_app(service)
        uvicorn.run(api, host=host, port=port, **UVICORN_OPTIONS)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("celery_options", nargs=-1, type=click.UNPROCESSED)
def worker(celery_options: tuple[str, ...]) -> None:
    """Run a Celery worker on MYOPOLAR_DATABASE_URL and MYOPOLAR_BROKER_URL.

    CELERY_OPTIONS, such as --hostname, go to `celery worker`.
    """
    with starting():
        from celery.bin.celery import celery

        importlib.import_module("myopolar_worker")  # here, a wrong setting gives a plain message
    # Celery's `worker_main` would exit with 0 when the worker cannot start.
    celery.main(["--app", "myopolar_worker", "worker", *celery_options], "myopolar")
