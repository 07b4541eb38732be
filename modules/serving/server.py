"""TensorFlow Serving's REST API, for the model that a workspace has in service."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import orjson
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..errors import InputError
from ..registry.releases import Releases
from ..support.logs import progress
from .protocol import answer, metadata, parse_request
from .service import Served, Service

NAME = "tabrail"
MOST_BYTES = 8 << 20


def _json(content: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def create_app(service: Service, hosts: list[str]) -> Starlette:
    def addressed(request: Request) -> Served:
        served, asked = service.served, request.path_params
        if asked["name"] != NAME:
            raise HTTPException(404, f'There is no model "{asked["name"]}". Its name is "{NAME}".')
        if asked.get("version", served.version) != served.version:
            raise HTTPException(
                404, f"Version {asked['version']} is not in service; {served.version} is."
            )
        return served

    async def status(request: Request) -> Response:
        state = {"version": str(addressed(request).version), "state": "AVAILABLE"}
        return _json(
            {
                "model_version_status": [
                    state | {"status": {"error_code": "OK", "error_message": ""}}
                ]
            }
        )

    async def describe(request: Request) -> Response:
        served = addressed(request)
        return _json(metadata(NAME, served.version, served.graph))

    async def predict(request: Request) -> Response:
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > MOST_BYTES:
                raise HTTPException(413, f"The request is over the limit of {MOST_BYTES:,} bytes.")
        served = addressed(request)
        try:
            query = parse_request(body, served.predictor.card)
            scores = await service.score(served, query)
        except InputError as error:
            raise HTTPException(400, str(error)) from None
        return _json(answer(scores, served.predictor.card, query.by_row))

    async def refuse(request: Request, error: Any) -> Response:
        return _json({"error": error.detail}, error.status_code)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        watcher = asyncio.create_task(service.follow())
        yield
        watcher.cancel()

    routes = []
    for model in "/v1/models/{name}", "/v1/models/{name}/versions/{version:int}":
        routes += [
            Route(f"{model}:predict", predict, methods=["POST"]),
            Route(f"{model}/metadata", describe),
            Route(model, status),
        ]
    middleware = [Middleware(TrustedHostMiddleware, allowed_hosts=hosts)]
    return Starlette(
        routes=routes,
        middleware=middleware,
        exception_handlers={HTTPException: refuse},
        lifespan=lifespan,
    )


def serve_forever(releases: Releases, host: str, port: int) -> None:
    service = Service(releases)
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
        f"Serving version {service.served.version} at http://{host}:{port}/v1/models/{NAME}"
    )
    config = uvicorn.Config(create_app(service, hosts), access_log=False, log_level="warning")
    uvicorn.Server(config).run([listener])
