"""Each Compose service's own command and environment, run as a process on loopback."""

import os
import re
import shutil
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import pytest
import yaml
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from harness import servers
from harness.deployment import PROGRAMS
from harness.processes import Process, eventually, free_port, listens
from tests.sites import request_of

ROOT = Path(__file__).parents[1]
SOURCE = (ROOT / "docker-compose.yml").read_text()
SITE_SETTINGS = {"MYOPOLAR_DICOM_SENDERS": "PACS@127.0.0.1"}


def make_env(folder):
    subprocess.run([ROOT / "docker/make-env", "localhost"], cwd=folder, check=True)
    return dict(line.split("=") for line in (folder / ".env").read_text().splitlines())


def test_secrets_are_generated_and_never_replaced(tmp_path_factory):
    one, two = (tmp_path_factory.mktemp("env") for _ in range(2))
    secrets = [v for folder in (one, two) for k, v in make_env(folder).items() if "PASSWORD" in k]
    assert len(set(secrets)) == 4
    assert min(map(len, secrets)) >= 32
    assert (one / ".env").stat().st_mode & 0o077 == 0
    with pytest.raises(subprocess.CalledProcessError):
        make_env(one)
    assert not re.search(r"PASSWORD(:-|})", SOURCE)


def test_only_the_proxy_and_the_listener_are_published():
    services = yaml.safe_load(SOURCE)["services"]
    assert {name for name in services if "ports" in services[name]} == {"proxy", "listener"}
    assert all(service.get("user") != "root" for service in services.values())


class Stack:
    def __init__(self, folder, exits):
        self.folder, self.exits = folder, exits
        self.ports = {port: str(free_port()) for port in ("5432", "6379", "8000", "8443", "11112")}
        values = make_env(folder)
        text = re.sub(r"\$\{(\w+):.([^}]*)\}", lambda m: values.get(m[1], m[2]), SOURCE)
        caddyfile = folder / "Caddyfile"
        # Compose confines a service by its network; here, each is bound to loopback.
        own = self.localized((ROOT / "docker/Caddyfile").read_text())
        caddyfile.write_text(own.replace("\ttls ", "\tbind 127.0.0.1\n\ttls "))
        text = text.replace("$$", "$").replace(
            "--config, /etc/caddy/Caddyfile", f"--config, {caddyfile}"
        )
        self.services = yaml.safe_load(self.localized(text).replace("/var/tmp", str(folder)))[
            "services"
        ]
        self.services["redis"]["command"] += ["--bind", "127.0.0.1"]
        self.postgres_bin = Path(servers.program("initdb", "postgresql")).parent

    def localized(self, text):
        text = re.sub(r"\b(postgres|redis|api)(?=:\d{4})|0\.0\.0\.0", "127.0.0.1", text)
        return re.sub(rf"\b({'|'.join(self.ports)})\b", lambda m: self.ports[m[1]], text)

    def env(self, name):
        path = os.pathsep.join((str(PROGRAMS), str(self.postgres_bin), os.environ["PATH"]))
        image = {"PGDATA": str(self.folder / "data"), "PGPORT": self.ports["5432"]}
        image["PGHOST"] = str(self.folder)
        return {"PATH": path, **image, **SITE_SETTINGS, **self.services[name]["environment"]}

    def run(self, name, *command, **options):
        options |= {"env": self.env(name), "cwd": self.folder, "capture_output": True}
        return subprocess.run(command or self.services[name]["command"], **options)

    def healthy(self, name):
        if name == "proxy":
            return listens(int(self.ports["8443"]))
        kind, *test = self.services[name]["healthcheck"]["test"]
        return not self.run(
            name, *(["sh", "-c", *test] if kind == "CMD-SHELL" else test)
        ).returncode

    def up(self, *names, user=None):
        started = []
        for name in names:
            command, log = self.services[name]["command"], self.folder / f"{name}.log"
            process = Process(command, log, lambda n=name: self.healthy(n), self.env(name), user)
            self.exits.callback(process.start(wait=False).kill)
            started.append(process)
        for process in started:
            process.wait_until_up()
        return started

    def up_postgres(self):
        """Does what the image's entry point does, then runs the command."""
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(self.folder, user)
        env = self.env("postgres")
        (password := self.folder / "password").write_text(env["POSTGRES_PASSWORD"])
        login = ["-U", env["POSTGRES_USER"]]
        checks = ["--auth-host=scram-sha-256", "--auth-local=trust", f"--pwfile={password}"]
        self.run(
            "postgres", "initdb", *login, *checks, "-EUTF8", "--no-sync", user=user, check=True
        )
        self.services["postgres"]["command"] += ["-k", str(self.folder), "-h", "127.0.0.1"]
        self.up("postgres", user=user)
        self.run("postgres", "createdb", *login, env["POSTGRES_USER"], check=True)

    def documented(self, program, **options):
        """Run the operator's page's `docker compose exec` line for this program."""
        page = (ROOT / "docs/operating.md").read_text()
        name, line = re.search(rf"docker compose exec (?:-T )?(\w+) ({program}\b.*)", page).groups()
        return self.run(name, "sh", "-c", line, check=True, **options).stdout.decode().strip()


@pytest.fixture
def stack():
    with TemporaryDirectory() as folder, ExitStack() as exits:
        yield Stack(Path(folder), exits)


def test_the_stack_serves_over_tls_and_comes_back_from_a_backup(stack):
    stack.up_postgres()
    stack.up("redis")
    stack.run("migrate", check=True)
    ours = stack.up("api", "worker", "listener")
    stack.up("proxy")
    authority = eventually(lambda: next(stack.folder.rglob("root.crt"), None))
    eventually(lambda: next(stack.folder.rglob("localhost.crt"), None))
    client = httpx.Client(
        base_url=f"https://localhost:{stack.ports['8443']}",
        headers={"Authorization": f"Bearer {stack.documented('myopolar keys')}"},
        verify=ssl.create_default_context(cafile=authority),
        trust_env=False,
        timeout=60,
    )
    study = client.post("/classify?wait=50", json=request_of()).json()
    assert study["status"] == "done"
    assert client.get("/readyz").status_code == 200

    pacs = AE("PACS")
    pacs.add_requested_context(Verification)
    association = pacs.associate("127.0.0.1", int(stack.ports["11112"]), ae_title="MYOPOLAR")
    assert association.send_c_echo().Status == 0
    association.release()

    stack.documented("pg_dump")
    later = client.post("/classify", json=request_of()).headers["location"]
    for process in ours:
        process.stop()
    assert client.get("/studies?patient=ZZPRIVATE").status_code == 502
    stack.documented("pg_restore")
    stack.up("api")
    assert client.get(f"/studies/{study['id']}").json() == study
    assert client.get(later).status_code == 404
    assert "502" in (proxy_log := (stack.folder / "proxy.log").read_text())
    assert "ZZPRIVATE" not in proxy_log
