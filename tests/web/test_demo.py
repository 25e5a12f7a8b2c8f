"""`myopolar demo`, run by someone whose shell is set up for a real site."""

import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from harness.deployment import PROGRAMS

expect.set_options(timeout=20_000)


@contextmanager
def demo(tmp_path, ending):
    """Its printed lines. It must leave no file or process, and call none of the user's servers."""
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        address = f"127.0.0.1:{theirs.getsockname()[1]}"
        settings = {
            "MYOPOLAR_DATA_DIR": str(tmp_path / "data"),
            "myopolar_database_url": f"postgresql://{address}/real",
            "MYOPOLAR_BROKER_URL": f"redis://{address}",
            "MYOPOLAR_DESTINATIONS__EHR__KIND": "fhir",
            "MYOPOLAR_DESTINATIONS__EHR__URL": f"http://{address}",
            "MYOPOLAR_DESTINATIONS__EHR__RESEARCH": "true",
            "MYOPOLAR_LABEL_WORDS": "not even valid",
            "HTTP_PROXY": f"http://{address}",
        }
        env = os.environ | settings | dict.fromkeys(("TMPDIR", "XDG_DATA_HOME"), str(tmp_path))
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [PROGRAMS / "myopolar", "demo"]
        with subprocess.Popen(command, env=env, start_new_session=True, **output) as running:
            try:
                yield running.stdout
                children = psutil.Process(running.pid).children(recursive=True)
                os.killpg(running.pid, ending)  # as a terminal does
                assert (running.communicate(timeout=60)[1], running.returncode) == ("", 0)
            finally:
                running.kill()
        assert psutil.wait_procs(children, timeout=20)[1] == []
        assert list(tmp_path.iterdir()) == []
        theirs.setblocking(False)
        with pytest.raises(BlockingIOError):
            theirs.accept()


def printed(lines, pattern):
    return next(filter(None, (re.search(pattern, line) for line in lines)))


def test_a_newcomer_finds_each_kind_of_study_and_can_sign(tmp_path, browse):
    with demo(tmp_path, signal.SIGINT) as lines:
        link, url = printed(lines, r"(http://127\.0\.0\.1:\d+)/demo/\S+").group(0, 1)
        page = browse(SimpleNamespace(url=url))
        page.goto(link)
        assert "set-cookie" not in httpx.get(link, trust_env=False).headers
        printed(lines, "All the studies are there")
        page.reload()
        expect(page.locator("tbody tr")).to_contain_text(
            [
                re.compile(f"{name}.*Simulated.*{verdict}", re.S)
                for name, verdict in (
                    ("New ischaemia", "Abnormal"),
                    ("Inferior scar", "Abnormal"),
                    ("Healthy", "Normal"),
                    ("Rest only", "Equivocal"),
                    ("Infarct on MRI", "Abnormal"),
                    ("New ischaemia", "Normal"),
                )
            ]
        )
        page.get_by_role("link", name="Inferior scar").click()
        expect(page.locator(".impression")).to_contain_text("scar")
        expect(page.locator(".impression")).not_to_contain_text("attenuation")
        page.go_back()
        page.get_by_role("link", name="New ischaemia").first.click()
        expect(page.get_by_role("button", name="Next gate")).to_be_visible()
        expect(page.get_by_role("region", name="LAD territory")).to_contain_text("reversible")
        page.get_by_role("link", name="Compare").click()
        expect(page.get_by_role("region", name="What has changed")).to_contain_text("new")
        expect(page.get_by_role("region", name="Earlier")).to_contain_text("signed by")
        page.go_back()
        page.get_by_role("button", name="Start from the model").click()
        page.get_by_role("radio", name="Abnormal").check()
        page.get_by_role("button", name="Sign as Demo READER").click()
        expect(page.get_by_role("region", name="Final report")).to_contain_text("Version 1, signed")


def test_closing_the_terminal_while_it_fills_leaves_nothing(tmp_path):
    with demo(tmp_path, signal.SIGHUP) as lines:
        printed(lines, "takes the key")
