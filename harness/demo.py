"""`make demo`: start the service, post a sample study, print its report, stop."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

from harness.deployment import Deployment
from myopolar.domain.report import Report
from myopolar.reports.text import as_text

SAMPLE = Path(__file__).parents[1] / "samples" / "lad-ischaemia.json"


def main() -> None:
    """Run the demo in a folder that is thrown away."""
    with TemporaryDirectory() as folder, Deployment(Path(folder)) as service:
        key = service.run("keys", "create", "demo", "--role", "submit")
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        request = Request(f"{service.url}/classify?wait=30", SAMPLE.read_bytes(), headers)
        print(f"POST {request.full_url} with {SAMPLE.name}, a simulated study")
        with build_opener(ProxyHandler({})).open(request) as response:
            study = json.load(response)
    print(f"Study {study['id']} is {study['status']}.\n")
    print(as_text(Report.model_validate(study["report"])))


if __name__ == "__main__":
    main()
