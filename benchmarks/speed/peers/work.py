"""What a peer computes, from requests' bodies to answers' bodies. No peer checks a key."""

import gc
import os
from collections.abc import Callable
from pathlib import Path
from typing import Self

import numpy as np
import orjson
from pydantic import BaseModel
from pydantic_core import to_json

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import NODES, SEGMENTS
from myopolar.domain.submission import Submission
from myopolar.imaging.logistic import expit
from myopolar.imaging.segments import SHARES
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.pipeline import Pipeline
from myopolar.inference.runtime import open_session

Work = Callable[[list[bytes]], list[bytes]]

VARIABLE = "PEER_TUNING"
_PHASES: tuple[Phase, ...] = ("stress", "rest")
_HEALED = np.vstack([SHARES, np.zeros(NODES)]).astype(np.float32)  # each segment, then none


class Tuning(BaseModel, frozen=True):
    """One way to run a peer. With no `paper` bundle it runs our whole analysis."""

    paper: Path | None = None
    workers: int = 1
    batch: int = 1
    api_servers: int = 1

    @classmethod
    def of_environment(cls) -> Self:
        return cls.model_validate_json(os.environ[VARIABLE])


def open_work() -> Work:
    """The work that the environment's tuning names."""
    tuning = Tuning.of_environment()
    work = _occlusion(Bundle.read(tuning.paper), tuning.workers) if tuning.paper else _analysis()
    gc.freeze()  # as in our own processes
    return work


def _analysis() -> Work:
    pipeline = Pipeline(Bundle.read(STARTERS["perfusion"]), "cpu")
    return lambda bodies: [to_json(o.report) for o in pipeline.run([*map(Submission, bodies)])]


def _occlusion(bundle: Bundle, workers: int) -> Work:
    """The exported networks on each map's 18 variants. It checks nothing and builds no report."""
    threads = max(1, (os.cpu_count() or 1) // workers)
    normals = NormalDatabase.from_json(bundle.files[bundle.perfusion.limits])
    networks = [
        (
            open_session(bundle.files[bundle.perfusion.networks[phase].file], "cpu", threads),
            normals.limits_for(phase, None, False).mean.astype(np.float32),
        )
        for phase in _PHASES
    ]

    def work(bodies: list[bytes]) -> list[bytes]:
        studies, found = [*map(orjson.loads, bodies)], []
        for column, (session, normal) in enumerate(networks):
            maps = np.array([study["maps"][column]["values"] for study in studies], np.float32)
            maps = (maps / maps.max(axis=(1, 2), keepdims=True)).reshape(-1, 1, NODES)
            variants = (maps + _HEALED * (normal - maps)).reshape(-1, 1, NODES)
            found.append(expit(session.run(None, {"maps": variants})[0]).reshape(len(studies), -1))
        return [
            orjson.dumps(
                {
                    phase: {"probability": row[SEGMENTS], "segments": 1 - row[:SEGMENTS]}
                    for phase, row in zip(_PHASES, rows, strict=True)
                },
                option=orjson.OPT_SERIALIZE_NUMPY,
            )
            for rows in zip(*found, strict=True)
        ]

    return work
