"""What costly input takes of the API process, and how long another caller waits meanwhile.

Give words to run only the cases whose names hold one.
"""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import psutil

from benchmarks.speed import costly_inputs as inputs
from harness.deployment import Deployment

_TIMEOUT_S = 180
_CAP_BYTES = 4000 * inputs.MB  # spares the machine if a limit fails

Post = dict[str, Any]


def as_upload(files: inputs.Files, url: str = "/classify") -> Post:
    """The arguments that post files."""
    parts = [("files", file) for file in files.items()]
    metadata = {"metadata": '{"raw_uptake": true}'} if url == "/classify" else None
    return {"url": url, "files": parts, "data": metadata}


def as_body(body: bytes, url: str = "/classify") -> Post:
    """The arguments that post JSON."""
    return {"url": url, "content": body, "headers": {"Content-Type": "application/json"}}


def as_stow(instance: bytes, times: int = 1) -> Post:
    """The arguments that post an instance by STOW-RS."""
    headers = {"Content-Type": "multipart/related; boundary=BOUNDARY"}
    body = (b"--BOUNDARY\r\n\r\n" + instance + b"\r\n") * times + b"--BOUNDARY--"
    return {"url": "/dicomweb/studies", "content": body, "headers": headers}


def _cases() -> Iterator[tuple[str, Callable[[Any], Post], Callable[[], Any]]]:
    for name, instance in inputs.INSTANCES.items():
        yield f"STOW-RS, {name}", as_stow, instance
    for times in (10_000, 20_000):
        yield f"STOW-RS, {times:,} empty parts", partial(as_stow, times=times), bytes
    zipped = partial(inputs.zipped, {"a": inputs.INSTANCES["4 MB of empty items"]()})
    yield "A zip of 4 MB of empty items", lambda data: as_upload({"a.zip": data}), zipped
    for name, body in inputs.BODIES.items():
        yield f"JSON, {name}", as_body, body
    revision = partial(as_body, url="/studies/a/revisions")
    yield "A revision, 1 MB of unknown keys", revision, partial(inputs.json_of_keys, 99_000)
    for name, files in inputs.MRI_UPLOADS.items():
        yield name, partial(as_upload, url="/classify/mde"), files
    for name, files in (inputs.UPLOADS | inputs.LARGE_STUDIES).items():
        yield name, as_upload, files


def _measure(service: Deployment, key: str, post: Post) -> str:
    api = psutil.Process(service.api.pid)
    api.rlimit(psutil.RLIMIT_DATA, (_CAP_BYTES, _CAP_BYTES))
    headers = {"Authorization": f"Bearer {key}"}
    client = httpx.Client(
        base_url=service.url, headers=headers, timeout=_TIMEOUT_S, trust_env=False
    )
    with client, ThreadPoolExecutor(1) as pool:
        client.post(**as_upload({"a": inputs.dicom(inputs.pet_slice())}))  # loads the libraries
        before_mib, before_s, waits_s = _peak_mib(api), sum(api.cpu_times()[:2]), [0.0]
        started = time.perf_counter()
        answer = pool.submit(client.post, **post)
        while not answer.done():
            waits_s.append(client.get("/studies").elapsed.total_seconds())
            time.sleep(0.02)
        seconds, cpu_s = time.perf_counter() - started, sum(api.cpu_times()[:2]) - before_s
    status = "none" if answer.exception() else answer.result().status_code
    more_mib = _peak_mib(api) - before_mib
    return f"{status} | {seconds:.1f} | {cpu_s:.1f} | {more_mib} | {max(waits_s):.2f}"


def _peak_mib(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def main() -> None:
    """Each case gets a fresh service, so that its peak memory is its own."""
    print("| Input | Answer | Seconds | CPU seconds | More MiB | Another caller's wait, s |")
    print("|---|---|---|---|---|---|")
    for name, as_post, make in _cases():
        if any(word in name for word in sys.argv[1:] or [""]):
            with TemporaryDirectory() as folder, Deployment(Path(folder)) as service:
                key = service.run("keys", "create", "benchmark", "--role", "admin")
                print(f"| {name} | {_measure(service, key, as_post(make()))} |", flush=True)
                service.api.kill()


if __name__ == "__main__":
    main()
