"""TensorFlow Serving's REST API, for the model that a workspace has in service."""

import asyncio
import ipaddress
import re
import socket
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import orjson
import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..errors import InputError
from ..model.explain import list_coalitions
from ..registry.releases import Releases
from ..support.logs import progress
from . import protocol
from .bodies import MOST_BYTES, Capacity
from .loaded_version import Served
from .model_manager import Service
from .prometheus import Monitor
from .protocol import format_answer, parse_request
from .request_log import RequestLog

VERSION_HEADER = "X-Model-Version"
STOP_SECONDS = 10  # How long requests may go on once the server is told to stop.
MOST_EXPLAINED_CELLS = 5_000_000  # That are scored for one request.


def _respond_with_json(content: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def _refuse_request(error: Exception, route: str, served: Served | None) -> Response:
    """The client is told the cause. The log gets it without anything that the client sent."""
    if isinstance(error, InputError | HTTPException):
        status, message = getattr(error, "status_code", 400), getattr(error, "detail", str(error))
        names = (f'Column "{c.name}"' for c in (served.predictor.columns if served else []))
        column = next(filter(message.startswith, names), None)
        cause = (
            f"{column} holds a bad cell" if column else re.split(r'[":]', message)[0].strip(" .")
        )
    else:
        status, message = 500, "The server failed. Its log has the cause."
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} in {place.filename}, line {place.lineno}"
    progress.warning(f"{status} on {route}: {cause or 'a malformed request'}.")
    return _respond_with_json({"error": message}, status)


def create_app(service: Service, monitor: Monitor, name: str, hosts: list[str]) -> Starlette:
    for_predictions = Capacity(4 * MOST_BYTES)
    for_explanations = Capacity(MOST_BYTES, least_charge=MOST_BYTES // 32)

    def endpoint(respond: Callable[[Request, Served], Awaitable[Any]]) -> Callable:
        """Finds the version that is addressed, and counts and logs the outcome."""
        route = respond.__name__
        latency, answered = monitor.latency.labels(route), monitor.requests.labels(route, 200)

        async def handle(request: Request) -> Response:
            started, asked, served = time.perf_counter(), request.path_params, None
            try:
                if asked["name"] != name:
                    raise HTTPException(
                        404, f'There is no model "{asked["name"]}". Its name is "{name}".'
                    )
                if not (
                    served := await service.version(asked.get("version", service.served.version))
                ):
                    raise HTTPException(
                        404, f"Version {asked['version']} is not among {service.versions}."
                    )
                response = _respond_with_json(await respond(request, served))
                answered.inc()
            except Exception as error:
                response = _refuse_request(error, route, served)
                monitor.requests.labels(route, response.status_code).inc()
                monitor.errors.inc()
            if served:
                response.headers[VERSION_HEADER] = str(served.version)
            latency.observe(time.perf_counter() - started)
            return response

        return handle

    async def status(request: Request, served: Served) -> Any:
        state = {"version": str(served.version), "state": "AVAILABLE"}
        state_with_status = state | {"status": {"error_code": "OK", "error_message": ""}}
        # KServe's clients look for the last two.
        return {"model_version_status": [state_with_status], "name": name, "ready": True}

    async def metadata(request: Request, served: Served) -> Any:
        return protocol.format_metadata(name, served.version, served.signatures)

    async def predict(request: Request, served: Served) -> Any:
        async with for_predictions.admit(request) as body:
            query = parse_request(body, served.predictor.card, service.columns)
            return format_answer(
                await service.score(served, query), served.predictor.card, query.by_row
            )

    async def explain(request: Request, served: Served) -> Any:
        async with for_explanations.admit(request) as body:
            query = parse_request(body, served.predictor.card, service.columns)
            columns = len(served.predictor.columns)
            most = max(MOST_EXPLAINED_CELLS // list_coalitions(columns)[0].size, 1)
            if query.rows > most:
                raise InputError(f"This model explains {most:,} rows at most in one request.")
            if type(count := columns if query.reasons is None else query.reasons) is not int:
                raise InputError('"reasons" must be a whole number.')
            scores, explanation = await service.explain(served, query)
        found = format_answer(scores, served.predictor.card, query.by_row)
        return found | {"explanations": protocol.format_reasons(explanation, count)}

    async def health(request: Request) -> Response:
        return _respond_with_json({"status": "ok", "version": service.served.version})

    async def live(request: Request) -> Response:
        return _respond_with_json(
            {"status": "alive"}
        )  # As KServe's protocol has it, and the list of models.

    async def models(request: Request) -> Response:
        return _respond_with_json({"models": [name]})

    def metrics(request: Request) -> Response:
        monitor.version.set(service.served.version)
        return Response(monitor.exposition(), media_type=CONTENT_TYPE_LATEST)

    async def refuse(request: Request, error: Any) -> Response:
        return _respond_with_json({"error": error.detail}, error.status_code)

    async def keep_up() -> None:
        while True:
            await asyncio.sleep(0.5)
            await asyncio.to_thread(monitor.catch_up)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(work()) for work in (service.follow, keep_up)]
        yield
        for task in tasks:
            task.cancel()
        monitor.catch_up(closing=True)

    routes = []
    for model in "/v1/models/{name}", "/v1/models/{name}/versions/{version:int}":
        routes += [
            Route(f"{model}:predict", endpoint(predict), methods=["POST"]),
            Route(f"{model}:explain", endpoint(explain), methods=["POST"]),
            Route(f"{model}/metadata", endpoint(metadata)),
            Route(model, endpoint(status)),
        ]
    routes += [
        Route("/", live),
        Route("/v1/models", models),
        Route("/healthz", health),
        Route("/metrics", metrics),
    ]
    middleware = [Middleware(TrustedHostMiddleware, allowed_hosts=hosts)]
    return Starlette(
        routes=routes,
        middleware=middleware,
        exception_handlers={HTTPException: refuse},
        lifespan=lifespan,
    )


def serve_forever(
    releases: Releases, name: str, host: str, port: int, log: RequestLog | None
) -> None:
    monitor = Monitor(log)
    service = Service(releases, monitor.observe)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    # On loopback, a web page must not reach the model through a name of its own.
    hosts = (
        ["localhost", address, f"[{address}]", host]
        if ipaddress.ip_address(address).is_loopback
        else ["*"]
    )
    progress.info(
        f"Serving version {service.served.version} at http://{host}:{port}/v1/models/{name}"
    )
    config = uvicorn.Config(
        create_app(service, monitor, name, hosts),
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=STOP_SECONDS,
    )
    uvicorn.Server(config).run([listener])
