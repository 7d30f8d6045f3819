"""The class behind both ``nearkin serve`` and ``nearkin.api.open``."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from nearkin.app.serving.answers import Answer
from nearkin.app.serving.erasures import WithheldError
from nearkin.app.serving.requests import NOBODY, ItemRequest, Limited, Request, checked_cart
from nearkin.app.serving.source import Served, Source
from nearkin.errors import InputError, NearkinError
from nearkin.formats.ids import spell_id


class Answerer:
    """Answers from a published result that is held in memory. Threads may share it.

    Ids may be of their own type, or text. ``limits`` are ``among``, ``exclude``, ``only`` and ``offset``.
    """

    def __init__(self, served: Served) -> None:
        self.served = served

    def recommend(self, **fields: Any) -> Answer:
        """A list for a ``user``, for ``events``, or for both. The fields are those of ``POST /recommendations``."""
        return self.recommend_many([fields])[0]

    def recommend_many(self, requests: Iterable[Mapping[str, Any]]) -> list[Answer]:
        """An answer for each dict of fields. Many at once cost far less than each alone."""
        if isinstance(requests, Mapping):
            raise InputError("recommend_many takes a list of requests, even if it holds only one.")
        return self._answer_all([Request.of(fields) for fields in requests])

    def for_user(self, user: Any, top: int | None = None, shelf: str | None = None, **limits: Any) -> Answer:
        """The user's list, or popular items for a stranger."""
        return self.recommend(user=spell_id(user), top=top, shelf=shelf, **limits)

    def for_cart(self, items: Iterable[Any], top: int | None = None, shelf: str | None = None, **limits: Any) -> Answer:
        """A list for a visitor's cart, whose oldest item comes first. It never holds the cart's own items."""
        return self.for_carts([items], shelf, top=top, **limits)[0]

    def for_carts(self, carts: Iterable[Iterable[Any]], shelf: str | None = None, **limits: Any) -> list[Answer]:
        """Many at once cost far less than each alone."""
        request = Request.of({"shelf": shelf, **limits})
        return self._answer_all([request.with_cart(checked_cart(cart)) for cart in carts])

    def similar(self, item: Any, top: int | None = None, **limits: Any) -> Answer:
        """The items most like this one, or like a list of several."""
        return self.answer_similar(_about(item, top, limits))

    def bought_together(self, item: Any, top: int | None = None, **limits: Any) -> Answer:
        """The items that share baskets with this one, or with a list of several."""
        return self.answer_bought_together(_about(item, top, limits))

    def answer_each(self, requests: Sequence[Request]) -> list[Answer | NearkinError]:
        """A request that is refused has its error in its place, and spoils no other."""
        (answers, erasures, *_), allowed = self.served, []
        withheld: dict[int, NearkinError] = {}
        for place, request in enumerate(requests):
            try:
                is_erased = request.user is not None and erasures.holds(request.user)
            except WithheldError as error:
                withheld[place], is_erased = error, True
            allowed.append(request.model_copy(update={"user": NOBODY}) if is_erased else request)
        return [withheld.get(place, answer) for place, answer in enumerate(answers.recommend(allowed))]

    def answer_similar(self, request: ItemRequest) -> Answer:
        return self.served.answers.similar(request)

    def answer_bought_together(self, request: ItemRequest) -> Answer:
        return self.served.answers.bought_together(request)

    def friends(self, user: Any, top: int | None = None) -> Answer:
        answers, erasures, *_ = self.served
        return answers.friends(spell_id(user), Limited.of({"top": top}).top, erasures.holds)

    def about(self) -> Answer:
        """Which result it holds, and the seconds since that was published."""
        manifest, catalogue = self.served.answers.manifest, self.served.catalogue
        age = datetime.now(UTC) - datetime.fromisoformat(manifest.published)
        return {
            "kind": manifest.kind,
            "day": manifest.day,
            "published": manifest.published,
            "age_seconds": int(age.total_seconds()),
        } | ({"catalogue": {"items": len(catalogue.ids()), "read": catalogue.read_at}} if catalogue else {})

    def _answer_all(self, requests: Sequence[Request]) -> list[Answer]:
        answers = []
        for answer in self.answer_each(requests):
            if isinstance(answer, NearkinError):
                raise answer
            answers.append(answer)
        return answers


class Recommender(Answerer):
    """An ``Answerer`` that can follow its source."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.served)
        self.source = source

    def refresh(self) -> bool:
        """Follows any publish, rollback, erasure or change of the catalogue, and returns whether there was one.

        On an error the old result stays, less erased users, or the old catalogue.
        """
        try:
            return self.source.refresh()
        finally:
            self.served = self.source.served


def _about(item: Any, top: int | None, limits: Mapping[str, Any]) -> ItemRequest:
    is_several = isinstance(item, Iterable) and not isinstance(item, str | bytes)
    return ItemRequest.of({"items": item if is_several else [item], "top": top, **limits})
