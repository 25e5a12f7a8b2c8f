"""What a peer computes for each study. It stores nothing and checks no key."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import orjson
from numpy.typing import NDArray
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

Work = Callable[[list[Any]], list[bytes]]
Forward = Callable[[NDArray[np.float32]], NDArray[np.float32]]
Engine = Literal["pytorch", "onnx", "myopolar"]

VARIABLE = "PEER_TUNING"
_HEALED = np.vstack([SHARES, np.zeros(NODES)]).astype(np.float32)  # each segment, then none


class Tuning(BaseModel, frozen=True):
    """One way to run a peer. The workers share the machine's cores as threads."""

    engine: Engine
    paper_bundle: Path
    workers: int
    batch: int

    @classmethod
    def of_environment(cls) -> Self:
        return cls.model_validate_json(os.environ[VARIABLE])


def open_work(tuning: Tuning) -> Work:
    """Our whole analysis with the starter, or the paper's network with its occlusion."""
    if tuning.engine == "myopolar":
        pipeline = Pipeline(Bundle.read(STARTERS["perfusion"]), "cpu")
        return lambda studies: [
            to_json(outcome.report)
            for outcome in pipeline.run([Submission(orjson.dumps(study)) for study in studies])
        ]
    bundle = Bundle.read(tuning.paper_bundle)
    normals = NormalDatabase.from_json(bundle.files[bundle.perfusion.limits])
    phases: tuple[Phase, ...] = ("stress", "rest")
    networks = [(_forward(bundle, p, tuning), normals.limits_for(p, None, False)) for p in phases]

    def work(studies: list[Any]) -> list[bytes]:
        found = []
        for column, (forward, limits) in enumerate(networks):
            maps = np.array([study["maps"][column]["values"] for study in studies], np.float32)
            maps = (maps / maps.max(axis=(1, 2), keepdims=True)).reshape(-1, 1, NODES)
            variants = maps + _HEALED * (limits.mean.astype(np.float32) - maps)
            found.append(expit(forward(variants.reshape(-1, 1, NODES))).reshape(len(studies), -1))
        return [
            orjson.dumps(
                {
                    phase: {"probability": row[SEGMENTS], "segments": 1 - row[:SEGMENTS]}
                    for phase, row in zip(phases, rows, strict=True)
                },
                option=orjson.OPT_SERIALIZE_NUMPY,
            )
            for rows in zip(*found, strict=True)
        ]

    return work


def _forward(bundle: Bundle, phase: Phase, tuning: Tuning) -> Forward:
    entry = bundle.perfusion.networks[phase]
    threads = max(1, (os.cpu_count() or 1) // tuning.workers)
    if tuning.engine == "onnx":
        session = open_session(bundle.files[entry.file], "cpu", threads)
        return lambda maps: session.run(None, {"maps": maps})[0]
    import torch

    from myopolar_train.models.perfusion.spectral import plain_form
    from myopolar_train.papers.spier.networks import load_classifier

    torch.set_num_threads(threads)
    network = plain_form(load_classifier(entry, bundle.files)).requires_grad_(False)
    return lambda maps: network(torch.from_numpy(maps))[0].numpy()
