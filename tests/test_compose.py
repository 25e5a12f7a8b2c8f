"""Each Compose service's own command and environment, run as a process on loopback."""

import json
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
from myopolar.server import KEEP_ALIVE_S
from tests.certificates import make_certificate
from tests.sites import request_of

ROOT = Path(__file__).parents[1]
SOURCE = (ROOT / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(SOURCE)["services"]
OURS = [SERVICES[name] for name in ("migrate", "api", "worker", "listener")]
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
    assert {name for name in SERVICES if "ports" in SERVICES[name]} == {"proxy", "listener"}
    assert all(service.get("user") != "root" for service in SERVICES.values())


def test_each_image_is_built_by_one_service():
    on_gpu = yaml.safe_load((ROOT / "docker/compose.gpu.yml").read_text())["services"]["worker"]
    for services in (OURS, [*(s for s in OURS if s is not SERVICES["worker"]), on_gpu]):
        builders = [service for service in services if "build" in service]
        assert sorted(s["image"] for s in builders) == sorted({s["image"] for s in services})
        assert all(Path(ROOT, s["build"]["dockerfile"]).is_file() for s in builders)


def final_image():
    """The Dockerfile's last stage, after the stages that it starts from."""
    stages = re.split(r"^FROM ", (ROOT / "docker/Dockerfile").read_text(), flags=re.M)[1:]
    named = {m[1]: stage for stage in stages if (m := re.match(r"\S+ AS (\w+)", stage))}
    text = stages[-1]
    while parent := named.get(text.split()[0]):
        text = parent + text
    return text


def test_whatever_delivers_has_authorities_and_a_way_out():
    assert re.search(r"apt-get install .*\bca-certificates\b", final_image())
    networks = yaml.safe_load(SOURCE)["networks"]
    for service in (SERVICES["api"], SERVICES["worker"]):
        assert "./docker/authorities:/authorities:ro" in service["volumes"]
        assert not any("certificates" in volume for volume in service["volumes"])
        assert any(not (networks[name] or {}).get("internal") for name in service["networks"])


def test_our_services_share_a_data_folder_that_they_own():
    [folder] = {service["environment"]["MYOPOLAR_DATA_DIR"] for service in OURS}
    assert all(f"data:{folder}" in service["volumes"] for service in OURS)
    assert re.search(rf"install --directory --owner myopolar .*{folder}\n", final_image())


def test_the_volumes_of_the_first_release_are_still_used():
    assert yaml.safe_load(SOURCE)["name"] == "myopolar"
    assert SERVICES["postgres"]["image"] == "postgres:15-bookworm"  # 16 cannot open its files
    assert SERVICES["postgres"]["volumes"] == ["database:/var/lib/postgresql/data"]
    assert "proxy:/var/tmp" in SERVICES["proxy"]["volumes"]


def test_the_broker_has_the_bsd_licence():
    assert re.match(r"valkey/valkey:\d|redis:7\.[02]\b", SERVICES["redis"]["image"])


def test_the_proxy_drops_an_idle_connection_before_the_api_does():
    env = {"PATH": os.environ["PATH"], "SITE_NAME": "localhost", "SITE_TLS": "internal"}
    adapt = ["caddy", "adapt", "--config", ROOT / "docker/Caddyfile"]
    objects = []
    json.loads(
        subprocess.check_output(adapt, env=env), object_hook=lambda o: objects.append(o) or o
    )
    proxies = [one for one in objects if one.get("handler") == "reverse_proxy"]
    assert proxies
    for proxy in proxies:
        assert 0 < proxy["transport"]["keep_alive"]["idle_timeout"] / 1e9 < KEEP_ALIVE_S


class Stack:
    def __init__(self, folder, exits):
        self.folder, self.exits = folder, exits
        self.ports = {port: str(free_port()) for port in ("5432", "6379", "8000", "8443", "11112")}
        values = make_env(folder)
        text = re.sub(r"\$\{(\w+):.([^}]*)\}", lambda m: values.get(m[1], m[2]), SOURCE)
        caddyfile = folder / "Caddyfile"
        # Compose confines a service by its network; here, each is bound to loopback.
        own = self.localized((ROOT / "docker/Caddyfile").read_text())
        caddyfile.write_text(own.replace("\theader ", "\tbind 127.0.0.1\n\theader "))
        text = text.replace("$$", "$").replace(
            "--config, /etc/caddy/Caddyfile", f"--config, {caddyfile}"
        )
        text = text.replace("/var/tmp", str(folder)).replace("/var/lib/", f"{folder}/")
        text = text.replace("valkey-", "redis-")  # Debian 12 has no Valkey
        self.services = yaml.safe_load(self.localized(text))["services"]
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
        """Run the operator's page's `docker compose exec` lines for this program."""
        page = (ROOT / "docs/guide/operate.md").read_text()
        run_in = r"docker compose (?:exec|run) (?:-\S+ )*"
        name, line = re.search(rf"{run_in}(\w+) ({program}\b(?:.*&&\n)*.*)", page).groups()
        line = re.sub(rf"{run_in}{name} ", "", line)
        return self.run(name, "sh", "-c", line, check=True, **options).stdout.decode().strip()


@pytest.fixture
def stack():
    with TemporaryDirectory() as folder, ExitStack() as exits:
        yield Stack(Path(folder), exits)


@pytest.mark.parametrize("certificate", ["the proxy's", "the hospital's"])
def test_the_proxy_never_answers_in_the_place_of_the_api(stack, certificate):
    if certificate == "the hospital's":
        files = make_certificate(stack.folder, "localhost")
        stack.services["proxy"]["environment"]["SITE_TLS"] = " ".join(map(str, files))
    stack.up("proxy")
    eventually(lambda: next(stack.folder.rglob("localhost.crt"), None))
    port = stack.ports["8443"]
    with httpx.Client(verify=False, trust_env=False) as client:
        answers = [
            client.post(f"https://127.0.0.1:{port}/classify", json=request_of()),
            client.get(f"https://127.0.0.1:{port}/readyz"),
            client.post(f"https://localhost:{port}/dicomweb/studies", headers={"Host": "alias"}),
        ]
    assert [answer.status_code for answer in answers] == [502] * 3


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
    assert (ready := client.get("/readyz")).status_code == 200
    assert "alt-svc" not in ready.headers
    by_address = client.post("/classify", json=request_of(), headers={"Host": "127.0.0.1"})
    assert client.get(by_address.headers["location"]).status_code == 200

    assert "ok       workers" in stack.documented("myopolar doctor")

    pacs = AE("PACS")
    pacs.add_requested_context(Verification)
    association = pacs.associate("127.0.0.1", int(stack.ports["11112"]), ae_title="MYOPOLAR")
    assert association.send_c_echo().Status == 0
    association.release()

    stack.documented("pg_dump")
    client.delete(by_address.headers["location"]).raise_for_status()
    stack.documented("myopolar ledger")
    later = client.post("/classify", json=request_of()).headers["location"]
    for process in ours:
        process.stop()
    assert client.get("/studies?patient=ZZPRIVATE").status_code == 502
    restore = "dropdb -U myopolar --if-exists"
    (dump := stack.folder / "myopolar.dump").write_bytes((whole := dump.read_bytes())[:-9999])
    with pytest.raises(subprocess.CalledProcessError):
        stack.documented(restore)
    dump.write_bytes(whole)
    # As after an upgrade: a table that the backup lacks refers to one that it has.
    later_table = "CREATE TABLE later (id text REFERENCES studies)"
    stack.run("postgres", "psql", "-U", "myopolar", "-c", later_table, check=True)
    stack.documented(restore)
    assert stack.documented("myopolar ledger --repeat").startswith("Changes repeated")
    stack.up("api")
    assert client.get(f"/studies/{study['id']}").json() == study
    assert client.get(later).status_code == 404
    assert client.get(by_address.headers["location"]).status_code == 404
    assert "502" in (proxy_log := (stack.folder / "proxy.log").read_text())
    assert "ZZPRIVATE" not in proxy_log


def test_a_failed_backup_leaves_the_last_one_whole(stack):
    for program, name in (("pg_dump", "myopolar.dump"), ("myopolar ledger", "ledger.jsonl")):
        (stack.folder / name).write_text("The last one.\n")
        with pytest.raises(subprocess.CalledProcessError):
            stack.documented(program)
        assert (stack.folder / name).read_text() == "The last one.\n"
