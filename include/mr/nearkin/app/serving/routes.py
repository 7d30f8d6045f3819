"""The HTTP routes. Each is quick and never blocks, so all run on the event loop."""

import asyncio
from urllib.parse import unquote_plus

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest
from pydantic_core import to_json
from starlette.types import ASGIApp

from nearkin import __version__
from nearkin.app.serving import schemas
from nearkin.app.serving.answers import Answer, NotPublishedError
from nearkin.app.serving.erasures import WithheldError
from nearkin.app.serving.following import Follower
from nearkin.app.serving.gate import OPEN_PATH, Gate, refusal
from nearkin.app.serving.recommender import Recommender, checked_cart, shortened
from nearkin.errors import InputError


class _Query:
    def __init__(self, request: Request, *names: str) -> None:
        # parse_qs would take a third of a cart's time.
        self.values: dict[str, list[str]] = {}
        for pair in filter(None, request.scope["query_string"].decode(errors="replace").split("&")):
            name, _, value = pair.partition("=")
            self.values.setdefault(name, []).append(unquote_plus(value) if "%" in value or "+" in value else value)
        # A misspelt user would otherwise get a stranger's list.
        if unknown := self.values.keys() - names:
            raise InputError(f"There is no parameter {min(unknown)[:40]!r} here. There are: {', '.join(names)}.")

    def optional(self, name: str) -> str | None:
        return self.required(name) if name in self.values else None

    def required(self, name: str) -> str:
        if len(values := self.values.get(name, [])) != 1:
            raise InputError(f"Give the parameter {name}, once.")
        return values[0]

    @property
    def top(self) -> int | None:
        text = self.optional("top")
        if text is not None and not (text.isdecimal() and len(text) < 10):
            raise InputError("top must be a whole number, of at most nine digits.")
        return None if text is None else int(text)


class _CartQueue:
    """Scores together the carts that arrive in one turn of the event loop. None of them waits for a later one."""

    def __init__(self, recommender: Recommender) -> None:
        self._recommender = recommender
        self._waiting: dict[str | None, dict[asyncio.Future[Answer], list[str]]] = {}

    def answer(self, cart: list[str], shelf: str | None) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        if shelf not in self._waiting:
            loop.call_soon(self._score, shelf)
        future: asyncio.Future[Answer] = loop.create_future()
        self._waiting.setdefault(shelf, {})[future] = cart
        return future

    def _score(self, shelf: str | None) -> None:
        waiting = {future: cart for future, cart in self._waiting.pop(shelf).items() if not future.done()}
        try:
            answers = self._recommender.for_carts(waiting.values(), shelf)
        except Exception as error:
            for future in waiting:
                future.set_exception(error)
        else:
            for future, answer in zip(waiting, answers, strict=True):
                future.set_result(answer)


def _json(answer: Answer, status: int = 200) -> Response:
    return Response(to_json(answer), status, media_type="application/json")


def make_app(follower: Follower, token: str | None = None) -> ASGIApp:
    # The pages that show the description would load their scripts from another site.
    app = FastAPI(title="Nearkin", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    recommender, registry = follower.recommender, CollectorRegistry()
    carts = _CartQueue(recommender)
    fallbacks = Counter("nearkin_fallbacks", "Lists that held only popular items.", registry=registry)
    age = Gauge("nearkin_result_age_seconds", "Since the served result was published.", registry=registry)
    age.set_function(lambda: recommender.about()["age_seconds"])
    stale = Gauge("nearkin_result_stale", "1 while the newest result can't be read.", registry=registry)
    stale.set_function(lambda: follower.problem is not None)
    ProcessCollector(registry=registry)

    @app.exception_handler(InputError)
    async def refuse(_: Request, error: InputError) -> Response:
        return refusal(404 if isinstance(error, NotPublishedError) else 400, str(error))

    @app.exception_handler(WithheldError)
    async def withhold(_: Request, error: WithheldError) -> Response:
        return refusal(503, str(error))

    @app.head(OPEN_PATH, include_in_schema=False)
    @app.get(OPEN_PATH)
    async def ping(request: Request) -> Response:
        """Shows only that the server answers. It needs no token."""
        return _json({})

    @app.get("/recommendations", **schemas.described(schemas.Recommendations, "user", "cart", "top", "shelf"))
    async def recommendations(request: Request) -> Response:
        """For a user, or for a cart. With neither, the popular items."""
        query = _Query(request, "user", "item", "top", "shelf")
        user, top, shelf = query.optional("user"), query.top, query.optional("shelf")
        if user is None:
            answer = shortened(await carts.answer(checked_cart(query.values.get("item", ())), shelf), top)
        elif "item" in query.values:
            raise InputError("Give either a user or a cart's items.")
        else:
            answer = recommender.for_user(user, top, shelf)
        if answer["fallback"]:
            fallbacks.inc()
        return _json(answer)

    @app.get("/similar", **schemas.described(schemas.Similar, "top", required="item"))
    async def similar(request: Request) -> Response:
        """The items most like this one."""
        query = _Query(request, "item", "top")
        return _json(recommender.similar(query.required("item"), query.top))

    @app.get("/bought-together", **schemas.described(schemas.BoughtTogether, "top", required="item"))
    async def bought_together(request: Request) -> Response:
        """The items that share baskets with this one, beyond chance."""
        query = _Query(request, "item", "top")
        return _json(recommender.bought_together(query.required("item"), query.top))

    @app.get("/friends", **schemas.described(schemas.Friends, "top", required="user"))
    async def friends(request: Request) -> Response:
        """From a result of friend recommendations."""
        query = _Query(request, "user", "top")
        return _json(recommender.friends(query.required("user"), query.top))

    @app.head("/health", include_in_schema=False)
    @app.get("/health", **schemas.described(schemas.Health))
    async def health() -> Response:
        """Which result is served, and its age. The status is 503 while the newest result can't be read."""
        problem = follower.problem
        answer = {"status": "stale" if problem else "ok", **recommender.about(), "problem": problem}
        return _json(answer, 503 if problem else 200)

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    if token:
        description = app.openapi()
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"token": []}]
        description["paths"][OPEN_PATH]["get"]["security"] = []
    return Gate(app, token, {getattr(route, "path", "") for route in app.routes}, registry)
