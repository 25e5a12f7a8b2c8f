import asyncio
import threading

from myopolar.domain.caller import Caller
from myopolar.service import submissions
from tests.exchange.desk import open_desk
from tests.intake.exports import spect, submit


def test_slow_uploads_leave_other_callers_a_turn(tmp_path, monkeypatch):
    slow, quick = submit([spect("Rest")]), submit([spect("Stress")])
    inspect, started, finish = submissions.inspect, [], threading.Event()

    def held_up(submission):
        if submission is slow:
            started.append(submission)
            finish.wait()
        return inspect(submission)

    async def flood(accept):
        waiting = [asyncio.create_task(accept(Caller("busy", "submit"), slow)) for _ in range(40)]
        await asyncio.sleep(0)
        try:
            study = await asyncio.wait_for(accept(Caller("other", "submit"), quick), 30)
            assert study.status == "queued"
            assert len(started) <= 2
        finally:
            finish.set()
        assert len(await asyncio.gather(*waiting)) == 40

    monkeypatch.setattr(submissions, "inspect", held_up)
    with open_desk(tmp_path) as desk:
        asyncio.run(flood(desk.service.submissions.submit))
