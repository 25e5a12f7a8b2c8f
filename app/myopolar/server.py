"""The ASGI application."""

from importlib.metadata import version
from typing import Any, Final

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from myopolar.api import classify, comparison, events, exchange, finals, health, studies
from myopolar.api.middleware import RequestMiddleware
from myopolar.api.openapi import describe
from myopolar.api.problems import PROBLEMS, handle_errors
from myopolar.domain.report import NOTICE
from myopolar.logs import NO_TELEMETRY
from myopolar.service.core import Service
from myopolar.web.room import add_pages

KEEP_ALIVE_S = 75  # a proxy must drop an idle connection sooner than this
UVICORN_OPTIONS: Final[dict[str, Any]] = {
    "log_config": None,
    "access_log": False,  # it would log query strings
    "server_header": False,
    "timeout_keep_alive": KEEP_ALIVE_S,
    "timeout_graceful_shutdown": 5,
    "ws": "none",
}


def create_app(service: Service) -> FastAPI:
    """The API and pages over a service that the caller starts and stops."""
    api = FastAPIOffline(  # serves the docs page's scripts itself: hospitals reach no CDN
        title="myopolar",
        version=version("myopolar"),
        summary="A stored, per-vessel second opinion on myocardial perfusion studies.",
        description=NOTICE,
        redoc_url=None,
        responses=PROBLEMS,
        webhooks=events.router,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry=NO_TELEMETRY,
    )
    api.state.service = service
    api.add_middleware(RequestMiddleware, metrics=service.metrics)
    handle_errors(api)
    for routes in (classify, studies, finals, comparison, exchange, health):
        api.include_router(routes.router)
    add_pages(api)
    describe(api)
    return api
