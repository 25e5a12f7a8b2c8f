"""A hospital's OpenID Connect provider: npm's `oidc-provider`, on loopback.

with Provider(folder) as provider, Deployment(other, **provider.settings) as site:
    provider.set_person("1001", "reader1", "readers", "signers", signer="Example^Reader")
    client = provider.signed_in(site.url, "1001")
"""

import json
import ssl
from pathlib import Path
from typing import Self

import httpx

from harness.processes import Process, free_port, listens
from harness.servers import program

CLIENT_SECRET = "a secret: with+signs/that%need escaping"
_SCRIPT = Path(__file__).parent / "peers" / "provider.mjs"


class Provider:
    """It is at `localhost`, which a browser holds to be another site than `127.0.0.1`.

    `tls` is a certificate for that name, and its key. `settings` are for a `Deployment`.
    """

    def __init__(self, folder: Path, tls: tuple[Path, Path] | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        port, (certificate, key) = free_port(), tls or (None, None)
        self.issuer = f"http{'s' * bool(tls)}://localhost:{port}"
        self.settings: dict[str, object] = {
            "oidc__issuer": self.issuer,
            "oidc__client_id": "myopolar",
            "oidc__client_secret": CLIENT_SECRET,
            "oidc__admin_groups": "admins",
            "oidc__read_groups": "readers",
            "oidc__submit_groups": "technologists",
            "oidc__sign_groups": "signers",
            **({"oidc__ca_file": certificate} if tls else {}),
        }
        self._trusted = ssl.create_default_context(cafile=certificate)
        self._people = folder / "people.json"
        self._people.write_text("{}")
        client = {
            "client_id": "myopolar",
            "client_secret": CLIENT_SECRET,
            "redirect_uris": ["http://127.0.0.1/room/sign-in/oidc/callback"],
        }
        files = {"people": self._people, "certificate": certificate, "key": key}
        configuration = folder / "provider.json"
        configuration.write_text(
            json.dumps({"issuer": self.issuer, "client": client, **files}, default=str)
        )
        command = [program("node", "nodejs"), str(_SCRIPT), str(configuration)]
        self.process = Process(command, folder / "provider.log", lambda: listens(port))

    def __enter__(self) -> Self:
        self.process.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.stop()

    def set_person(self, subject: str, name: str, *groups: str, signer: str = "") -> None:
        """Add or change a person. `signer` gives their names, as FAMILY^GIVEN."""
        names = dict(
            zip(("family_name", "given_name"), filter(None, signer.split("^")), strict=False)
        )
        person = {"preferred_username": name, "groups": groups, **names}
        self._people.write_text(
            json.dumps(json.loads(self._people.read_text()) | {subject: person})
        )

    def client(self, site_url: str) -> httpx.Client:
        """A stand-in for a new browser."""
        return httpx.Client(base_url=site_url, verify=self._trusted, trust_env=False, timeout=90)

    def way_back(self, client: httpx.Client, subject: str, page: str = "/") -> str:
        """Sign in at the provider, and return the address to which it sends the browser back."""
        form = client.get("/room/sign-in/oidc", params={"next": page}, follow_redirects=True)
        answer = client.post(form.raise_for_status().url, data={"subject": subject})
        return client.get(answer.headers["location"]).headers["location"]

    def signed_in(self, site_url: str, subject: str) -> httpx.Client:
        """A client with the person's session, whose posts carry the pages' proof."""
        client = self.client(site_url)
        client.get(self.way_back(client, subject), follow_redirects=True).raise_for_status()
        client.headers["X-CSRF-Token"] = client.get("/room/session").json()["csrf"]
        return client
