"""What all commands share."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from myopolar.domain.errors import MyopolarError

if TYPE_CHECKING:
    from myopolar.service.core import Service
    from myopolar.store.database import Database


class Commands(click.Group):
    """Prints expected errors as one message, with no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MyopolarError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}.") from None


@contextmanager
def starting() -> Iterator[None]:
    """What a start makes lives for ever. Scanning it slows the start, and later stalls requests."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def open_database(create: bool = False) -> "Database":
    """The database that the settings name, closed when the command ends."""
    with starting():
        from myopolar.settings import load_settings
        from myopolar.store.database import Database
        from myopolar.store.restoring import catch_up

    database = Database(load_settings(), create=create)
    click.get_current_context().call_on_close(database.close)
    catch_up(database)
    return database


def open_service(create: bool = False) -> "Service":
    """The service without its workers, closed when the command ends."""
    with starting():
        from myopolar.service.core import Service
        from myopolar.settings import load_settings

    service = Service(load_settings(), create)
    click.get_current_context().call_on_close(service.database.close)
    return service
