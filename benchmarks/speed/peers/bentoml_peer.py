"""A `Work` behind BentoML: `bentoml serve benchmarks.speed.peers.bentoml_peer:Peer`."""

from typing import Self

import bentoml
from starlette.requests import Request
from starlette.responses import Response

from benchmarks.speed.peers.work import Tuning, open_work

_TUNING = Tuning.of_environment()


class Bodies(bentoml.IODescriptor):  # type: ignore[misc]
    """Bytes both ways, with no JSON parsed or encoded. Batching needs a list: a study is one."""

    bodies: list[bytes]

    @classmethod
    async def from_http_request(cls, request: Request, serde: object) -> Self:
        return cls(bodies=[await request.body()])

    @classmethod
    async def to_http_response(cls, answers: list[bytes], serde: object) -> Response:
        return Response(answers[0], media_type="application/json")


@bentoml.service(
    workers=_TUNING.workers, logging={"access": {"enabled": False}}, metrics={"enabled": False}
)
class Peer:
    """Each worker is an API server too."""

    def __init__(self) -> None:
        self._work = open_work()

    @bentoml.api(  # type: ignore[untyped-decorator]
        input_spec=Bodies,
        output_spec=Bodies,
        batchable=_TUNING.batch > 1,
        max_batch_size=max(2, _TUNING.batch),
    )
    def predict(self, bodies: list[bytes]) -> list[bytes]:
        return self._work(bodies)
