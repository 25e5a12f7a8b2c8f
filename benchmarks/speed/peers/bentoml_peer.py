"""A `Work` behind BentoML: `bentoml serve benchmarks.speed.peers.bentoml_peer:Peer`."""

from typing import Any

import bentoml

from benchmarks.speed.peers.work import Tuning, open_work

_TUNING = Tuning.of_environment()


@bentoml.service(
    workers=_TUNING.workers, logging={"access": {"enabled": False}}, metrics={"enabled": False}
)
class Peer:
    """Its adaptive batching needs a list in each request, so a study is a list of one."""

    def __init__(self) -> None:
        self._work = open_work(_TUNING)

    @bentoml.api(batchable=_TUNING.batch > 1, max_batch_size=max(2, _TUNING.batch))  # type: ignore[untyped-decorator]
    def predict(self, studies: list[dict[str, Any]]) -> list[str]:
        return [answer.decode() for answer in self._work(studies)]
