"""A deployment with the clients and sample requests that tests want."""

import secrets
from functools import cached_property
from pathlib import Path

import httpx

from harness.deployment import Deployment
from myopolar.service.keys import Keys
from myopolar.settings import Settings
from myopolar.store.database import Database
from tests.databases import migrated

SAMPLES = Path(__file__).parents[1] / "samples"
NEVER_OLD = 100_000  # days. The samples' dates are fixed, and the tests' day is not

NORMAL = [75, 72, 69, 67, 75, 77, 87, 87, 84, 79, 85, 89, 85, 88, 82, 87, 84]
LAD_DEFECT = [u * (0.5 if n in (7, 8, 13, 14, 17) else 1) for n, u in enumerate(NORMAL, 1)]


def request_of(stress=LAD_DEFECT, rest=NORMAL, **fields):
    """By default, reversible ischaemia in the LAD territory."""
    maps = [{"phase": "stress", "segments": stress}, {"phase": "rest", "segments": rest}]
    return {"maps": maps, **fields}


REST_ONLY = {"maps": [{"phase": "rest", "segments": NORMAL}]}  # no defect, yet equivocal


def unique():
    return secrets.token_hex(6).upper()


class Site(Deployment):
    def __init__(self, folder, workers=1, **settings):
        super().__init__(folder, workers, **{"old_after_days": NEVER_OLD} | settings)

    @cached_property
    def database(self):
        flat = {name: value for name, value in self.settings.items() if "__" not in name}
        return Database(Settings(**flat))

    @cached_property
    def admin(self):
        return self.client("admin")

    def client(self, role=None, name=None, signs_as=None):
        """A new caller with this role, or one with no key."""
        headers = {}
        if role:
            key = Keys(self.database).create(name or unique(), role, signs_as)
            headers["Authorization"] = f"Bearer {key}"
        # The site speaks plain HTTP, and loading certificates would be most of a test's time.
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=90, trust_env=False, verify=False
        )

    def analysed(self, body=None, client=None, **post):
        """Post a study and return it once it has ended."""
        if not post:
            post = {"json": body or request_of()}
        response = (client or self.admin).post("/classify?wait=60", **post)
        assert response.status_code == 200, response.text
        return response.json()

    def __enter__(self):
        if "database_url" not in self.settings:
            migrated(self.settings["data_dir"])
        return super().__enter__()

    def __exit__(self, *details):
        self.database.close()
        super().__exit__(*details)
