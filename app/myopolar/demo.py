"""The real service in a folder of its own, filled over HTTP with simulated studies."""

import logging
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from threading import Thread

import httpx
import uvicorn
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from myopolar.domain.caller import OPERATOR
from myopolar.domain.errors import UnavailableError
from myopolar.domain.stored import StudyFilter
from myopolar.reports.captions import day, person_name
from myopolar.reports.text import as_text
from myopolar.server import UVICORN_OPTIONS, create_app
from myopolar.service.accounts import Accounts
from myopolar.service.core import Service
from myopolar.service.sessions import Sessions
from myopolar.settings import Settings
from myopolar.web.cookies import give_token
from myopolar.web.room import PREFIX

_HOST = "127.0.0.1"
_NAME, _SIGNER = "demo", "READER^Demo"
_NORMAL = {"verdict": "normal", "impression": "Normal perfusion and function."}


class Demo:
    """Its link signs in once. After that, as after an idle half hour, the password does."""

    def __init__(self, service: Service, listener: socket.socket) -> None:
        self.url = f"http://{_HOST}:{listener.getsockname()[1]}"
        self._service = service
        self._password = secrets.token_hex(8)
        Accounts(service.database).create(_NAME, "admin", self._password, _SIGNER)
        self._key = service.keys.create(_NAME, "admin", _SIGNER)
        self._link = f"/demo/{secrets.token_urlsafe(16)}"
        self._unused = [True]
        api = create_app(service)
        api.add_route(self._link, self._enter, include_in_schema=False)
        self._server = uvicorn.Server(uvicorn.Config(api, **UVICORN_OPTIONS))
        self._serving = Thread(target=self._server.run, args=([listener],))

    def start(self) -> None:
        self._serving.start()

    def stop(self) -> None:
        logging.disable(logging.ERROR)  # of analyses that are cut short, and that no one wants
        self._server.should_exit = True
        self._serving.join()

    def welcome(self) -> str:
        return (
            f"Open the reading room:\n\n    {self.url}{self._link}\n\n"
            f"The link signs you in once, with the right to sign. After that, the name is {_NAME} "
            f"and the password {self._password}.\n"
            f"The API is described at {self.url}/docs, and takes the key {self._key}"
        )

    def filling(self) -> Iterator[None]:
        """Short steps, until all have ended. Each study is analysed while the next is simulated."""
        from myopolar_train.demo import demo_studies  # slow, so the link comes first

        headers = {"Authorization": f"Bearer {self._key}"}
        with httpx.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False) as api:
            posted = []
            for study in demo_studies(datetime.now().astimezone().date()):
                path = "/classify/mde" if study.kind == "mde" else "/classify"
                files = [("files", file) for file in study.files.items()]
                answer = api.post(path, files=files).raise_for_status()
                posted.append((study, answer.headers["location"]))
                yield
            for study, path in posted:
                while api.get(f"{path}?wait=1").json()["status"] in ("queued", "running"):
                    yield
                if study.signed_as_normal:
                    api.put(f"{path}/final", json=_NORMAL).raise_for_status()

    def summary(self) -> str:
        """The worklist, and the report on the study that heads it."""
        studies = self._service.studies
        listed = studies.page(OPERATOR, StudyFilter()).items
        rows = [
            f"{person_name(study.identity.patient.name):30}"
            f"{day(study.identity.study_date):>12}   {study.verdict or study.status}"
            for study in listed
        ]
        report = studies.fetch_reported(OPERATOR, listed[0].id).report
        return "\n".join(
            [*rows, "", "The report on the first:", "", as_text(report) if report else ""]
        )

    def _enter(self, request: Request) -> Response:
        request.scope["root_path"] = PREFIX  # where the cookie is to go
        response = RedirectResponse(f"{PREFIX}/", 303)
        try:
            self._unused.pop()  # one step, so that of two requests only one gets in
        except IndexError:
            return response
        token = Sessions(self._service.database).sign_in(_NAME, self._password, _HOST)
        return give_token(request, response, token)


@contextmanager
def open_demo(folder: Path, port: int) -> Iterator[Demo]:
    """An empty room that answers on loopback. Port 0 is any free one."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise UnavailableError(f"Port {port} cannot be used. Leave out --port.") from error
    with listener, Service(Settings(data_dir=folder, device="cpu")) as service:
        demo = Demo(service, listener)
        demo.start()
        try:
            yield demo
        finally:
            demo.stop()
