import os
import subprocess
from pathlib import Path

from harness.deployment import PROGRAMS

_HOOKS = Path(__file__).with_name("schemathesis_hooks.py")


def test_generated_requests_never_get_a_server_error(site, tmp_path):
    # Most requests are the boundary values of `coverage`, and PostgreSQL refuses more of those.
    phases = "examples,coverage,fuzzing" if "database_url" in site.settings else "examples,fuzzing"
    options = {
        "--checks": "not_a_server_error,response_schema_conformance",
        "--phases": phases,
        "--max-examples": "15",
        "--seed": "1",
        "--generation-database": "none",
        "--suppress-health-check": "all",
        "--header": f"Authorization: {site.admin.headers['authorization']}",
    }
    done = subprocess.run(
        [PROGRAMS / "schemathesis", "run", f"{site.url}/openapi.json"]
        + [f"{option}={value}" for option, value in options.items()],
        cwd=tmp_path,
        env=os.environ | {"SCHEMATHESIS_HOOKS": str(_HOOKS)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:]
