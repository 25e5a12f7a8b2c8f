"""`myopolar demo`."""

import os
import signal
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default a free one.")
@click.option("--once", is_flag=True, help="Print the worklist and one report, and stop.")
def demo(port: int, once: bool) -> None:
    """Open a throwaway reading room on this computer, filled with simulated studies.

    It ignores your settings and your data, sends nothing anywhere, and keeps nothing.
    """
    # From the environment itself, since the analysis runs in processes that inherit it.
    for name in [name for name in os.environ if name.upper().startswith("MYOPOLAR_")]:
        del os.environ[name]
    # Only noted: an exception that a handler raises can be lost in whatever it interrupts.
    endings: list[int] = []
    for ending in signal.Signals:
        if ending.name in ("SIGINT", "SIGTERM", "SIGHUP"):  # Windows lacks the last
            signal.signal(ending, lambda number, _: endings.append(number))

    from myopolar.demo import open_demo
    from myopolar.logs import configure_logs

    configure_logs(quiet=True)
    with (
        TemporaryDirectory(prefix="myopolar-demo-") as folder,
        open_demo(Path(folder), port) as room,
    ):
        click.echo(f"Posting simulated studies to {room.url}." if once else room.welcome())
        for _ in room.filling():
            if endings:
                return
        if once:
            click.echo(f"\n{room.summary()}\n\nTo see them in a browser, run: myopolar demo")
            return
        click.echo("\nAll the studies are there. Ctrl-C stops, and deletes everything.")
        while not endings:
            time.sleep(0.2)
