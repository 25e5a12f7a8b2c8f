"""Group commit: requests that arrive together share one trip to the database."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_MOST = 256


class Batcher(Generic[Item, Answer]):
    """Runs `work` in a thread on whatever gathered during its last run. Nothing waits to fill."""

    def __init__(self, work: Callable[[list[Item]], Sequence[Answer]]) -> None:
        self._work = work
        self._thread = ThreadPoolExecutor(1)
        self._pending: list[tuple[Item, asyncio.Future[Answer]]] = []
        self._draining: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> Answer:
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._pending.append((item, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._pending:
            batch, self._pending = self._pending[:_MOST], self._pending[_MOST:]
            items = [item for item, _ in batch]
            try:
                answers = await loop.run_in_executor(self._thread, self._work, items)
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            else:
                for (_, future), answer in zip(batch, answers, strict=True):
                    if not future.done():
                        future.set_result(answer)
