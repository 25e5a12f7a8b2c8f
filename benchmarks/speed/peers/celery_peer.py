"""Our analysis on the usual stack: FastAPI, a committed row and a Celery task for each study.

`api` is for uvicorn and `tasks` for Celery. The report is committed, then published on Redis to the
API process whose client waits, which neither polls nor reads the row again.
"""

import asyncio
import gc
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from uuid import uuid4

import redis.asyncio
from celery import Celery
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import create_engine, text

from benchmarks.speed.peers.work import open_work

_INSERT = text("INSERT INTO studies (id, request) VALUES (:id, :request)")
_SELECT = text("SELECT request FROM studies WHERE id = :id")
_UPDATE = text("UPDATE studies SET report = :report, ended = now() WHERE id = :id")

_BROKER_URL = os.environ["BROKER_URL"]
# Each statement is its own synced commit, which saves the round trips of BEGIN and COMMIT.
_database = create_engine(os.environ["DATABASE_URL"], isolation_level="AUTOCOMMIT", pool_size=32)
_redis = redis.Redis.from_url(_BROKER_URL)
_work = cache(open_work)

tasks = Celery(broker=_BROKER_URL)
tasks.conf.update(task_acks_late=True, task_ignore_result=True, worker_prefetch_multiplier=8)


@tasks.task  # type: ignore[untyped-decorator]
def analyse(study_id: str, reply_to: str) -> None:
    """Store a study's report, and announce it."""
    with _database.connect() as connection:
        [report] = _work()([connection.execute(_SELECT, {"id": study_id}).scalar_one()])
        connection.execute(_UPDATE, {"id": study_id, "report": report})
    _redis.publish(reply_to, study_id.encode() + b" " + report)


_channel = uuid4().hex
_waiting: dict[str, asyncio.Future[bytes]] = {}


@asynccontextmanager
async def _listening(_: FastAPI) -> AsyncIterator[None]:
    async def listen() -> None:
        async for message in replies.listen():
            study_id, _, report = message["data"].partition(b" ")
            _waiting.pop(study_id.decode()).set_result(report)

    async with redis.asyncio.from_url(_BROKER_URL).pubsub(
        ignore_subscribe_messages=True
    ) as replies:
        await replies.subscribe(_channel)
        listener = asyncio.create_task(listen())
        gc.freeze()
        yield
        listener.cancel()


api = FastAPI(lifespan=_listening)


@api.post("/predict")
async def predict(request: Request) -> Response:
    """Store a study, and answer with its report."""
    study_id, body = str(uuid4()), await request.body()
    _waiting[study_id] = report = asyncio.get_running_loop().create_future()
    await run_in_threadpool(_submit, study_id, body)
    return Response(await report, media_type="application/json")


def _submit(study_id: str, body: bytes) -> None:
    with _database.connect() as connection:
        connection.execute(_INSERT, {"id": study_id, "request": body})
    analyse.delay(study_id, _channel)
