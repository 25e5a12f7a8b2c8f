"""Celery on Redis. Messages hold nothing but study ids, or which analysis loop to wake."""

import logging
import ssl
import threading
from collections.abc import Sequence
from contextlib import suppress
from queue import SimpleQueue
from secrets import token_hex

from celery import Celery
from redis import AuthenticationError, Redis, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.retry import Retry

from myopolar.domain.errors import RefusedError
from myopolar.jobs.analysis_loop import Announce
from myopolar.settings import Settings

log = logging.getLogger(__name__)

WAKE_TASK = "myopolar.wake"
_QUEUE = "myopolar"
_ENDED_CHANNEL = "myopolar.ended"
_TIMEOUT_S = 1


class Broker:
    """The connections that the service and the workers share."""

    def __init__(self, settings: Settings) -> None:
        if settings.broker_url is None:
            raise RefusedError("Set MYOPOLAR_BROKER_URL, such as redis://localhost:6379/0.")
        url = str(settings.broker_url.get_secret_value())
        self.redis = Redis.from_url(
            url, socket_timeout=_TIMEOUT_S, retry=Retry(NoBackoff(), 1), health_check_interval=10
        )
        self.celery = Celery("myopolar", broker=url, set_as_current=False)
        self.celery.conf.update(
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            # A wake-up that is lost needs no second delivery, so Redis need not keep track of it.
            broker_transport_options={"socket_connect_timeout": _TIMEOUT_S, "ack_emulation": False},
            task_default_queue=_QUEUE,
            task_ignore_result=True,
            worker_pool="solo",  # analysis has its own processes, and CUDA does not survive a fork
        )
        if url.startswith("rediss:"):  # left to itself, Celery takes any certificate
            self.celery.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}

    def fault(self) -> str | None:
        """Why the broker cannot be used, and the cure, in words that quote nothing of its URL."""
        try:
            self.redis.ping()
        except AuthenticationError:
            return "It refuses the password. Correct MYOPOLAR_BROKER_URL."
        except ResponseError:
            return "It answers with an error. Check the database's number in MYOPOLAR_BROKER_URL."
        except RedisError as error:
            if isinstance(error.__context__, ssl.SSLCertVerificationError):
                return (
                    "Its certificate is not trusted, or is for another host. Use that host's name "
                    "in MYOPOLAR_BROKER_URL, and add ?ssl_ca_certs=FILE for your own authority."
                )
            return "It does not answer. Start it, or check MYOPOLAR_BROKER_URL."
        return None

    def wake(self, alone: bool) -> None:
        """Send one worker the task. `send_task` would take as long again to write its message."""
        task = {"task": WAKE_TASK, "id": token_hex(8), "args": (alone,)}
        with self.celery.producer_or_acquire() as producer:
            producer.publish(task, exchange="", routing_key=_QUEUE)

    def announce(self, study_ids: Sequence[str]) -> None:
        """Tell every replica of the service that these studies have changed."""
        with suppress(RedisError):
            self.redis.publish(_ENDED_CHANNEL, " ".join(study_ids))


class CeleryDispatch:
    """Talks to the broker from its own threads, so that no request waits on it."""

    def __init__(self, broker: Broker, announce: Announce) -> None:
        self.broker = broker
        self._announce = announce
        self._wakes: SimpleQueue[bool] = SimpleQueue()
        self._stopping = threading.Event()

    def start(self) -> None:
        for loop in (self._send, self._listen):
            threading.Thread(target=loop, daemon=True).start()

    def wake(self, alone: bool) -> None:
        self._wakes.put(alone)

    def readiness(self) -> dict[str, bool]:
        return {"broker": not self.broker.fault()}

    def stop(self) -> None:
        self._stopping.set()
        self.wake(False)

    def _send(self) -> None:
        while True:
            wanted = {self._wakes.get()}
            while not self._wakes.empty():
                wanted.add(self._wakes.get())
            if self._stopping.is_set():
                return
            try:
                for alone in wanted:
                    self.broker.wake(alone)
            except Exception:
                log.exception("could not wake a worker")
                self._stopping.wait(_TIMEOUT_S)

    def _listen(self) -> None:
        while not self._stopping.is_set():
            with suppress(RedisError), self.broker.redis.pubsub() as channel:
                channel.subscribe(_ENDED_CHANNEL)
                while not self._stopping.is_set():
                    if message := channel.get_message(True, timeout=_TIMEOUT_S):
                        self._announce(message["data"].decode().split())
            self._stopping.wait(_TIMEOUT_S)
