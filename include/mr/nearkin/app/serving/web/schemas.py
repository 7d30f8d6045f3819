"""Answers, and the routes' parameters, as OpenAPI describes them. To stay quick, no answer goes through these."""

from typing import Any

from pydantic import BaseModel, Field

from nearkin.app.serving.requests import MOST_IN_CART, Limited, Request
from nearkin.formats.ids import LONGEST_ID

_ID = {"type": "string", "maxLength": LONGEST_ID}
_ITEMS = {"type": "array", "items": _ID, "maxItems": MOST_IN_CART}
CART = _ITEMS | {"description": "In place of a user: the items of a visitor's cart, oldest first."}
ITEMS = _ITEMS | {"minItems": 1, "description": "The items that the list is for."}


class Stamped(BaseModel):
    day: str | None = Field(description="The day of the result, if it has one.")
    published: str


class Item(BaseModel):
    item: int | str
    title: str | None = Field(None, description="Only with a catalogue.")


class Scored(Item):
    score: float


class Recommended(Scored):
    fallback: bool = Field(False, description="Whether it is a popular item that fills the list, with a score of 0.")
    reason: str | None = Field(None, description="Why it is listed, if reasons were asked for and one is known.")
    because: int | str | None = Field(None, description="The item that the reason names.")


class Recommendations(Stamped):
    fallback: bool = Field(description="Whether the whole list is of popular items, as for an unknown user.")
    items: list[Recommended]
    arm: str | None = Field(None, description="Only in a split test: the user's arm, or null if there is no user.")
    unknown_items: list[str] = Field([], description="Those of the events or of among that the result doesn't know.")
    unknown_events: list[str] = Field([], description="Kinds of event that the run didn't read, and that are skipped.")
    limited: str | None = Field(None, description="Why only the user's published list could be used.")


class Similar(Stamped):
    items: list[Scored]


class Companion(Item):
    baskets: int
    confidence: float
    lift: float


class BoughtTogether(Stamped):
    items: list[Companion]


class Friend(BaseModel):
    friend: int | str
    score: float
    reason: str


class Friends(Stamped):
    friends: list[Friend]


class Catalogue(BaseModel):
    items: int
    read: str = Field(description="When it was read.")


class Health(Stamped):
    status: str = Field(description="ok, or stale while the last result or catalogue stands in for the newest.")
    kind: str
    age_seconds: int = Field(description="Since the result was published.")
    catalogue: Catalogue | None = Field(None, description="The last that was taken, under --catalogue.")
    problem: str | None


class Refusal(BaseModel):
    detail: str


def described(
    answer: type[BaseModel], *fields: str, required: str | None = None, item: dict[str, Any] | None = None
) -> dict[str, Any]:
    """The arguments of a GET route's decorator. ``fields`` are a request's, and ``item`` that parameter's schema."""
    schemas = {name: _in_query(_schema(Request)["properties"][name]) for name in fields}
    parameters = [
        {"name": name, "in": "query", "required": name == required, "schema": schema}
        for name, schema in (({"item": item} if item else {}) | schemas).items()
    ]
    return {"responses": _responses(answer), "openapi_extra": {"parameters": parameters}}


def posted(answer: type[BaseModel], request: type[Limited]) -> dict[str, Any]:
    """The arguments of a POST route's decorator."""
    body = {"required": True, "content": {"application/json": {"schema": _schema(request)}}}
    return {"responses": _responses(answer), "openapi_extra": {"requestBody": body}}


def _responses(answer: type[BaseModel]) -> dict[int | str, Any]:
    refused = {"model": Refusal, "description": "A bad request, no token, or something that the result lacks."}
    unavailable = {"model": answer if answer is Health else Refusal, "description": "The newest result can't be read."}
    return {200: {"model": answer}, "4XX": refused, 503: unavailable}


def _schema(request: type[Limited]) -> dict[str, Any]:
    schema = request.model_json_schema()
    for event in schema.pop("$defs", {}).values():
        schema["properties"]["events"]["items"] = event
    return schema


def _in_query(schema: dict[str, Any]) -> dict[str, Any]:
    """A query has no null, and its ids are text."""
    while "anyOf" in schema:
        schema = schema["anyOf"][0] | {"description": schema.get("description", "")}
    return schema | {"items": _ID} if "items" in schema else schema
