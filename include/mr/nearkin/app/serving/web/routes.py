"""The HTTP routes. Each is quick and never blocks, so all run on the event loop."""

import asyncio
import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote_plus

from fastapi import FastAPI, Response
from fastapi import Request as Call
from msgspec.json import encode
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import ASGIApp

from nearkin import __version__
from nearkin.app.serving.answers import Answer, NotPublishedError
from nearkin.app.serving.erasures import WithheldError
from nearkin.app.serving.following import Following
from nearkin.app.serving.recommender import Answerer
from nearkin.app.serving.requests import ItemRequest, Limited, Request, checked_cart
from nearkin.app.serving.web import schemas
from nearkin.app.serving.web.gate import MOST_BODY_BYTES, OPEN_PATH, Gate, refusal, too_large
from nearkin.errors import InputError

COUNTS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that tells workers where to keep their counts, so that any of them can report the sums."""
_LIMITS = tuple(Limited.model_fields)
_REPEATED = frozenset({"item", "among", "exclude", "only"})


class _TooLargeError(Exception):
    """A body that names no length has grown past the limit."""


def _query(call: Call, *names: str, required: str | None = None) -> dict[str, Any]:
    """The URL's parameters, with a list for each that may be repeated."""
    # parse_qs would take a third of a cart's time.
    fields: dict[str, Any] = {}
    for pair in filter(None, call.scope["query_string"].decode(errors="replace").split("&")):
        name, _, value = pair.partition("=")
        value = unquote_plus(value) if "%" in value or "+" in value else value
        # A misspelt user would otherwise get a stranger's list.
        if name not in names:
            raise InputError(f"There is no parameter {name[:40]!r} here. There are: {', '.join(names) or 'none'}.")
        if name in _REPEATED:
            fields.setdefault(name, []).append(value)
        elif name in fields:
            raise InputError(f"Give the parameter {name} only once.")
        else:
            fields[name] = value
    if required and required not in fields:
        raise InputError(f"Give the parameter {required}.")
    return fields


async def _body(call: Call) -> bytes:
    _query(call)
    body = bytearray()
    async for piece in call.stream():
        body += piece
        if len(body) > MOST_BODY_BYTES:
            raise _TooLargeError
    return bytes(body)


async def _item_request(call: Call) -> ItemRequest:
    if call.method == "POST":
        return ItemRequest.of(await _body(call))
    fields = _query(call, "item", *_LIMITS, required="item")
    fields["items"] = fields.pop("item")
    return ItemRequest.of(fields)


class _Queue:
    """Ranks together the requests that arrive in one turn of the event loop. None of them waits for a later one."""

    def __init__(self, recommender: Answerer) -> None:
        self._recommender = recommender
        self._waiting: dict[asyncio.Future[Answer], Request] = {}

    def answer(self, request: Request) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._rank)
        future: asyncio.Future[Answer] = loop.create_future()
        self._waiting[future] = request
        return future

    def _rank(self) -> None:
        waiting, self._waiting = {future: one for future, one in self._waiting.items() if not future.done()}, {}
        for future, answer in zip(waiting, self._answers(list(waiting.values())), strict=True):
            if isinstance(answer, Exception):
                future.set_exception(answer)
            else:
                future.set_result(answer)

    def _answers(self, requests: list[Request]) -> list[Answer | Exception]:
        try:
            return list(self._recommender.answer_each(requests))
        except Exception as error:
            # Whatever one request sets off, as in a signal from outside, the others still get their answers.
            return [error] if len(requests) == 1 else [self._answers([request])[0] for request in requests]


class _Freshness(Collector):
    def __init__(self, follower: Following) -> None:
        self._follower = follower

    def collect(self) -> Iterator[GaugeMetricFamily]:
        age, is_stale = self._follower.recommender.about()["age_seconds"], self._follower.problem is not None
        yield GaugeMetricFamily("nearkin_result_age_seconds", "Since the served result was published.", age)
        yield GaugeMetricFamily("nearkin_result_stale", "1 while the newest result or catalogue isn't taken.", is_stale)


def _json(answer: Answer, status: int = 200) -> Response:
    return Response(encode(answer), status, media_type="application/json")


def make_app(follower: Following, token: str | None = None) -> ASGIApp:
    # The pages that show the description would load their scripts from another site.
    app = FastAPI(title="Nearkin", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    recommender, registry = follower.recommender, CollectorRegistry()
    queue = _Queue(recommender)
    fallbacks = Counter("nearkin_fallbacks", "Lists that held only popular items.", registry=registry)
    if COUNTS_FOLDER in os.environ:
        MultiProcessCollector(reported := CollectorRegistry())  # type: ignore[no-untyped-call]
    else:
        ProcessCollector(registry=(reported := registry))
    reported.register(_Freshness(follower))

    @app.exception_handler(InputError)
    async def refuse(_: Call, error: InputError) -> Response:
        return refusal(404 if isinstance(error, NotPublishedError) else 400, str(error))

    @app.exception_handler(WithheldError)
    async def withhold(_: Call, error: WithheldError) -> Response:
        return refusal(503, str(error))

    @app.exception_handler(405)
    async def name_methods(call: Call, _: Exception) -> Response:
        # Starlette would name only those of the path's first route.
        routes = (route for route in app.routes if isinstance(route, Route) and route.path == call.scope["path"])
        allowed = ", ".join(sorted({method for route in routes for method in route.methods or ()}))
        return refusal(405, f"This path takes {allowed}.", {"Allow": allowed})

    @app.exception_handler(_TooLargeError)
    @app.exception_handler(ClientDisconnect)
    async def cut_short(*_: object) -> Response:
        return too_large()

    async def recommended(request: Request) -> Response:
        answer = await queue.answer(request)
        if answer["fallback"]:
            fallbacks.inc()
        return _json(answer)

    @app.head(OPEN_PATH, include_in_schema=False)
    @app.get(OPEN_PATH)
    async def ping(call: Call) -> Response:
        """Shows only that the server answers. It needs no token."""
        return _json({})

    @app.post("/recommendations", **schemas.posted(schemas.Recommendations, Request))
    async def recommend(call: Call) -> Response:
        """For a user's history and what happened since, or for a visitor's events alone."""
        return await recommended(Request.of(await _body(call)))

    @app.get(
        "/recommendations", **schemas.described(schemas.Recommendations, "user", *_LIMITS, "reasons", item=schemas.CART)
    )
    async def recommendations(call: Call) -> Response:
        """For a user, or for a cart. With neither, the popular items."""
        fields = _query(call, "user", "item", *_LIMITS, "reasons")
        if (cart := fields.pop("item", None)) and "user" in fields:
            raise InputError("Give either a user or a cart's items. For a user with fresh events, POST them.")
        request = Request.of(fields)
        return await recommended(request.with_cart(checked_cart(cart)) if cart else request)

    @app.post("/similar", **schemas.posted(schemas.Similar, ItemRequest))
    @app.get("/similar", **schemas.described(schemas.Similar, *_LIMITS, required="item", item=schemas.ITEMS))
    async def similar(call: Call) -> Response:
        """The items most like these."""
        return _json(recommender.answer_similar(await _item_request(call)))

    @app.post("/bought-together", **schemas.posted(schemas.BoughtTogether, ItemRequest))
    @app.get(
        "/bought-together", **schemas.described(schemas.BoughtTogether, *_LIMITS, required="item", item=schemas.ITEMS)
    )
    async def bought_together(call: Call) -> Response:
        """The items that share baskets with these, beyond chance."""
        return _json(recommender.answer_bought_together(await _item_request(call)))

    @app.get("/friends", **schemas.described(schemas.Friends, "user", "top", required="user"))
    async def friends(call: Call) -> Response:
        """From a result of friend recommendations."""
        return _json(recommender.friends(**_query(call, "user", "top", required="user")))

    @app.head("/health", include_in_schema=False)
    @app.get("/health", **schemas.described(schemas.Health))
    async def health() -> Response:
        """Which result is served, and its age. The status is 503 while the newest result or catalogue isn't taken."""
        problem = follower.problem
        answer = {"status": "stale" if problem else "ok", **recommender.about(), "problem": problem}
        return _json(answer, 503 if problem else 200)

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(reported), media_type=CONTENT_TYPE_LATEST)

    if token:
        description = app.openapi()
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"token": []}]
        description["paths"][OPEN_PATH]["get"]["security"] = []
    return Gate(app, token, {getattr(route, "path", "") for route in app.routes}, registry)
