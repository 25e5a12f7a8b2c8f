"""A `Work` behind LitServe: `python -m benchmarks.speed.peers.litserve_peer PORT`."""

import sys
from typing import Any

import litserve
from fastapi import Response

from benchmarks.speed.peers.work import Tuning, Work, open_work


class Api(litserve.LitAPI):  # type: ignore[misc]
    """Answers are sent as ready bytes, which spares the peer FastAPI's slow encoder."""

    def setup(self, device: str) -> None:
        self._work: Work = open_work(Tuning.of_environment())

    def batch(self, requests: list[Any]) -> list[Any]:
        return requests

    def predict(self, requests: Any) -> list[bytes] | bytes:
        return self._work(requests) if self.max_batch_size > 1 else self._work([requests])[0]

    def encode_response(self, answer: bytes) -> Response:
        return Response(answer, media_type="application/json")


if __name__ == "__main__":
    tuning = Tuning.of_environment()
    api = Api(max_batch_size=tuning.batch, batch_timeout=0.001 if tuning.batch > 1 else 0)
    server = litserve.LitServer(
        api, accelerator="cpu", workers_per_device=tuning.workers, timeout=False, fast_queue=True
    )
    server.run(
        host="127.0.0.1",
        port=sys.argv[1],
        num_api_servers=1,
        log_level="warning",
        generate_client_file=False,
    )
