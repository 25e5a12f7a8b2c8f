"""A real PACS, from Debian's package."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from harness.processes import Process, free_port, listens
from harness.servers import program


@contextmanager
def orthanc(folder: Path, our_port: int, **more: object) -> Iterator[tuple[httpx.Client, int]]:
    """Yields its REST client and its DICOM port. It knows us as the modality `myopolar`."""
    http_port, dicom_port = free_port(), free_port()
    settings = {
        "DicomAet": "PACS",
        "DicomPort": dicom_port,
        "DicomCheckCalledAet": True,
        "DicomAlwaysAllowStore": False,
        "DicomModalities": {"myopolar": ["MYOPOLAR", "127.0.0.1", our_port]},
        "HttpPort": http_port,
        "RemoteAccessAllowed": False,
        "StorageDirectory": str(folder / "orthanc"),
        "SyncStorageArea": False,
    }
    (path := folder / "orthanc.json").write_text(json.dumps(settings | more))
    debian = Path("/usr/sbin/Orthanc")
    command = [debian if debian.exists() else program("Orthanc", "orthanc"), path]
    process = Process(command, folder / "orthanc.log", lambda: listens(http_port)).start()
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{http_port}", trust_env=False) as client:
            yield client, dicom_port
    finally:
        process.stop()
