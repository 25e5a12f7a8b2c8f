"""A `Work` behind LitServe: `python -m benchmarks.speed.peers.litserve_peer PORT`."""

import sys
from typing import Annotated, Any

import litserve
from fastapi import Depends, Request, Response

from benchmarks.speed.peers.work import Tuning, open_work

_WAIT_S_A_STUDY = 0.0005  # it takes this long to draw one from its queue into a batch


async def _body(request: Request) -> bytes:
    return await request.body()


class Api(litserve.LitAPI):  # type: ignore[misc]
    """Bodies pass as bytes both ways, so the server neither parses nor encodes any JSON."""

    def setup(self, device: str) -> None:
        self._work = open_work()

    def decode_request(self, request: Annotated[bytes, Depends(_body)]) -> bytes:
        return request

    def batch(self, bodies: list[bytes]) -> list[bytes]:
        return bodies

    def predict(self, bodies: Any) -> list[bytes] | bytes:
        return self._work(bodies) if self.max_batch_size > 1 else self._work([bodies])[0]

    def encode_response(self, answer: bytes) -> Response:
        return Response(answer, media_type="application/json")


if __name__ == "__main__":
    tuning = Tuning.of_environment()
    api = Api(max_batch_size=tuning.batch, batch_timeout=_WAIT_S_A_STUDY * (tuning.batch - 1))
    # `fast_queue` has no effect in this version, and the ZeroMQ transport hangs if it is forced.
    server = litserve.LitServer(
        api, accelerator="cpu", workers_per_device=tuning.workers, timeout=False
    )
    server.run(
        host="127.0.0.1",
        port=sys.argv[1],
        num_api_servers=tuning.api_servers,
        log_level="warning",
        generate_client_file=False,
    )
