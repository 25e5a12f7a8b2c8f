"""Waiting for a study to end, without holding a thread or a connection."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from myopolar.domain.errors import NotFoundError, UnavailableError
from myopolar.domain.outcome import ENDED
from myopolar.domain.stored import StoredStudy
from myopolar.jobs.analysis_loop import POLL_S
from myopolar.service.batcher import Batcher
from myopolar.store import search
from myopolar.store.database import Database


class Waiters:
    """Wakes waiting requests when workers announce their studies."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._bells: dict[str, set[asyncio.Event]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._latest = Batcher(self._read_latest)

    def announce(self, study_ids: Sequence[str]) -> None:
        """Called from any thread."""
        if self._loop and self._bells:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._ring, study_ids)

    @contextmanager
    def watch(self, study_id: str) -> Iterator[asyncio.Event]:
        """A bell for the study. Take it before the last look, so that no ending slips between."""
        self._loop = asyncio.get_running_loop()
        bell = asyncio.Event()
        bells = self._bells.setdefault(study_id, set())
        bells.add(bell)
        try:
            yield bell
        finally:
            bells.remove(bell)
            if not bells:
                del self._bells[study_id]

    async def wait(self, study: StoredStudy, bell: asyncio.Event, wait_s: float) -> StoredStudy:
        """The study once it has ended, or as it stands after `wait_s`."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + wait_s
        while study.status not in ENDED and (left_s := deadline - loop.time()) > 0:
            timer = loop.call_later(min(left_s, POLL_S), bell.set)
            await bell.wait()
            timer.cancel()
            bell.clear()
            with suppress(UnavailableError):  # the study is stored, so an outage only delays it
                found = await self._latest((study.id, study.revision))
                if found is None:
                    raise NotFoundError("The study was erased while it was waiting.")
                study = found
        return study

    def _ring(self, study_ids: Sequence[str]) -> None:
        for study_id in study_ids:
            for bell in self._bells.get(study_id, ()):
                bell.set()

    def _read_latest(self, wanted: list[tuple[str, int]]) -> list[StoredStudy | None]:
        with self._database.read() as connection:
            found = search.latest(connection, [study_id for study_id, _ in wanted])
            return [
                search.one(connection, *key) if study and study.revision != key[1] else study
                for study, key in zip(found, wanted, strict=True)
            ]
