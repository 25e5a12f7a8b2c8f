"""PostgreSQL and Redis, from the system's own packages."""

import os
import secrets
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from harness.processes import Process, free_port, listens


@dataclass(frozen=True)
class Server:
    """A running server and its address."""

    process: Process
    url: str


def program(name: str, package: str) -> str:
    """The path of a program that must be installed."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    if found := shutil.which(name, path=os.pathsep.join((*debian, os.environ["PATH"]))):
        return found
    raise RuntimeError(f"{name} is missing. Install the Debian package {package}.")


@contextmanager
def redis() -> Iterator[Server]:
    """A Redis server that keeps nothing on disk."""
    port = free_port()
    command = [program("redis-server", "redis-server"), "--bind", "127.0.0.1", "--save", ""]
    with TemporaryDirectory() as folder:
        log = Path(folder, "log")
        process = Process([*command, "--port", str(port)], log, lambda: listens(port)).start()
        try:
            yield Server(process, f"redis://127.0.0.1:{port}/0")
        finally:
            process.stop()


@contextmanager
def postgres(*options: str) -> Iterator[Server]:
    """A PostgreSQL server. With no options it has its default durability: each commit is synced."""
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    initdb = Path(program("initdb", "postgresql"))
    with TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        data = Path(folder, "data")
        create = [
            str(initdb),
            str(data),
            "-U",
            "myopolar",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(create, check=True, capture_output=True, user=user, cwd=folder)
        address = ["-h", "127.0.0.1", "-p", str(port)]
        process = Process(
            [initdb.with_name("postgres"), "-D", data, "-k", "", *address, *options],
            Path(folder, "log"),
            lambda: not subprocess.call([initdb.with_name("pg_isready"), "-q", *address]),
            user=user,
            stop_signal=signal.SIGQUIT,  # its data is thrown away, so it needs no checkpoint
        ).start()
        try:
            yield Server(process, f"postgresql://myopolar@127.0.0.1:{port}")
        finally:
            process.stop()


def new_database(server: Server, template: str = "template1") -> str:
    """The URL of a new database, which is empty unless it is a copy of another."""
    name = f"d{secrets.token_hex(6)}"
    with psycopg.connect(f"{server.url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    return f"{server.url}/{name}"
