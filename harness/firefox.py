"""Debian's Firefox, headless, over WebDriver BiDi. Playwright drives only a Firefox of its own."""

import json
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from websockets.sync.client import ClientConnection, connect

from harness.processes import Process, free_port

_BOX = """(() => {{
  const {{ x, y, width, height }} = document.querySelectorAll({})[{}].getBoundingClientRect();
  return JSON.stringify({{ x: x + scrollX, y: y + scrollY, width, height }});
}})()"""
# It looks up no host's name, and a cine that stands still can be photographed.
_PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0, "ui.prefersReducedMotion": 1}


class Tab:
    """The browser's one tab."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self.ask("session.new", capabilities={})
        self._id = self.ask("browsingContext.create", type="tab")["context"]
        viewport = {"width": 1440, "height": 900}
        self.ask("browsingContext.setViewport", context=self._id, viewport=viewport)

    def ask(self, method: str, **params: object) -> dict[str, Any]:
        """One command. Nothing subscribes to events, so the next message is its answer."""
        self._socket.send(json.dumps({"id": 0, "method": method, "params": params}))
        answer = json.loads(self._socket.recv(timeout=90))
        if answer["type"] != "success":
            raise RuntimeError(f"Firefox refused {method}: {answer}")
        return dict(answer["result"])

    def set_cookie(self, name: str, value: str) -> None:
        cookie = {"name": name, "value": {"type": "string", "value": value}, "domain": "127.0.0.1"}
        self.ask("storage.setCookie", cookie=cookie)

    def goto(self, url: str) -> None:
        self.ask("browsingContext.navigate", context=self._id, url=url, wait="complete")

    def evaluate(self, expression: str) -> str:
        """What a script gives, which must be text or nothing."""
        target = {"context": self._id}
        ended = self.ask("script.evaluate", expression=expression, target=target, awaitPromise=True)
        if ended["type"] != "success":
            raise RuntimeError(ended["exceptionDetails"]["text"])
        return str(ended["result"].get("value", ""))

    def screenshot(self, selector: str, nth: int = 0) -> bytes:
        """A PNG of one element."""
        clip = {"type": "box", **json.loads(self.evaluate(_BOX.format(json.dumps(selector), nth)))}
        where = {"context": self._id, "origin": "document", "clip": clip}
        return b64decode(self.ask("browsingContext.captureScreenshot", **where)["data"])


@contextmanager
def firefox(folder: Path) -> Iterator[Tab]:
    """A new profile in `folder`."""
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in _PREFERENCES.items())
    (folder / "user.js").write_text("".join(lines))
    port = free_port()
    command = ["firefox-esr", "--headless", "--no-remote", f"--remote-debugging-port={port}"]
    log = folder / "firefox.log"
    process = Process([*command, "--profile", folder], log, lambda: "BiDi" in log.read_text())
    process.start()
    try:
        with connect(f"ws://127.0.0.1:{port}/session", proxy=None, max_size=None) as socket:
            yield Tab(socket)
    finally:
        process.kill()
