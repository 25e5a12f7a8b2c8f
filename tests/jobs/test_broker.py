"""A broker behind TLS, on real Redis."""

import pytest
from kombu.exceptions import OperationalError

from harness.processes import Process, free_port, listens
from harness.servers import program
from myopolar.jobs.broker import Broker
from myopolar.settings import Settings
from tests.certificates import make_certificate


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("redis"), free_port()
    certificate, key = make_certificate(folder, "localhost")
    command = [program("redis-server", "redis-server"), "--bind", "127.0.0.1", "--save", ""]
    command += ["--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no"]
    command += ["--tls-cert-file", certificate, "--tls-key-file", key]
    server = Process(command, folder / "log", lambda: listens(port)).start()
    yield port, certificate
    server.stop()


@pytest.mark.parametrize("trusted_by", ["the system", "the url"])
def test_a_trusted_broker_takes_messages(tls_redis, monkeypatch, trusted_by):
    port, certificate = tls_redis
    url = f"rediss://localhost:{port}/0"
    if trusted_by == "the system":
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    else:
        url += f"?ssl_ca_certs={certificate}"
    broker = Broker(Settings(broker_url=url))
    broker.redis.flushall()
    broker.wake(False)
    assert broker.redis.llen("myopolar") == 1


@pytest.mark.parametrize(
    "url",
    [
        "rediss://localhost:{}/0",
        "rediss://localhost:{}/0?ssl_check_hostname=true",
        "rediss://127.0.0.1:{}/0?ssl_ca_certs={}",
    ],
    ids=["unknown authority", "with another option", "another host's certificate"],
)
def test_an_untrusted_broker_is_refused_on_both_connections(tls_redis, url):
    broker = Broker(Settings(broker_url=url.format(*tls_redis)))
    assert "certificate is not trusted" in broker.fault()
    with pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
        broker.celery.connection_for_write().ensure_connection(max_retries=0)
