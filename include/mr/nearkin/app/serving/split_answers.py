"""Answers from a split test: each request goes to the result of its user's arm."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy

import pyarrow as pa

from nearkin.app.serving.answers import Answer, Answers, batches_of
from nearkin.app.serving.feed import HeldCatalogue
from nearkin.app.serving.items.item_answers import ItemAnswers
from nearkin.app.serving.lists import IdIndex, Lists, key_of
from nearkin.app.serving.requests import NOBODY, ItemRequest, Request
from nearkin.arrays import Array, to_numpy
from nearkin.errors import InputError
from nearkin.formats.catalogues.id_column import Sold
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.split.arms import Division
from nearkin.split.results import WITHHELD
from nearkin.storage import is_url, locate


def arms_results(test: Result) -> list[Result]:
    """Each arm's result for the test's day, as it is now. If that is gone, as after a rollback, its newest."""
    results = []
    for way in test.manifest.stages["assign"].reported["folders"]:
        folder, day = locate(way) if is_url(way) or way.startswith("/") else test.output.folder / way, test.manifest.day
        results.append(Result.open(folder.resolved(), day if day in Output(folder).days() else None))
    return results


class SplitAnswers(Answers):
    def __init__(self, result: Result, signals: Sequence[str] = ()) -> None:
        super().__init__(result)
        self._division, results = Division.of(self.manifest.settings), arms_results(result)
        loaded = {folder: ItemAnswers(one, signals) for folder, one in {one.output: one for one in results}.items()}
        self._arms = [loaded[one.output] for one in results]
        self.settings = self._arms[0].settings
        self.refusal = next(filter(None, (one.refusal for one in self._arms)), None)
        self._users = IdIndex(result.read("arms")["user"].combine_chunks())
        self._withheld = self._read_withheld(result) if WITHHELD in self.manifest.tables else None

    def _read_withheld(self, result: Result) -> Lists:
        popular = next(one for arm, one in zip(self._division.arms, self._arms, strict=True) if arm.is_popular)

        def convert(batch: pa.Table) -> dict[str, Array]:
            items, marks = (batch[name].combine_chunks() for name in ("item", "as_repurchase"))
            return {"item": popular.places(items), "as_repurchase": to_numpy(marks)}

        return Lists(batches_of(result, WITHHELD), "user", convert)

    def is_of(self, result: Result) -> bool:
        """An erasure or a rollback in an arm's folder counts at once."""
        return super().is_of(result) and all(map(ItemAnswers.is_of, self._arms, arms_results(result)))

    def sold(self) -> Sold:
        return self._arms[0].sold()

    def with_catalogue(self, catalogue: HeldCatalogue, *, is_outdated: bool = False) -> "SplitAnswers":
        other = copy(self)
        other._arms = [one.with_catalogue(catalogue, is_outdated=is_outdated) for one in self._arms]
        return other

    def recommend(self, requests: Sequence[Request]) -> list[Answer | InputError]:
        """A request with no user is in no arm, and is answered by the first folder."""
        by_arm: dict[int | None, list[int]] = defaultdict(list)
        for place, request in enumerate(requests):
            by_arm[self._division.numbers([key_of(request.user.strip())])[0] if request.user else None].append(place)
        answers: dict[int, Answer | InputError] = {}
        for number, places in by_arm.items():
            arm, theirs = None if number is None else self._division.arms[number], self._arms[number or 0]
            asked = [self._as_known(requests[place]) for place in places]
            is_popular = arm and arm.is_popular
            found = [self._bestsellers(theirs, one) for one in asked] if is_popular else theirs.recommend(asked)
            named = {"arm": arm and arm.label}
            for place, answer in zip(places, found, strict=True):
                answers[place] = answer if isinstance(answer, InputError) else answer | named
        return [answers[place] for place in range(len(requests))]

    def similar(self, request: ItemRequest) -> Answer:
        return self._arms[0].similar(request)

    def bought_together(self, request: ItemRequest) -> Answer:
        return self._arms[0].bought_together(request)

    def _as_known(self, request: Request) -> Request:
        """Someone who was erased from the test is a stranger, though their arm's folder may still know them."""
        is_stranger = request.user and self._users.find(request.user) is None
        return request.model_copy(update={"user": NOBODY}) if is_stranger else request

    def _bestsellers(self, theirs: ItemAnswers, request: Request) -> Answer | InputError:
        assert self._withheld
        rows = (request.user and self._withheld.span(request.user)) or slice(0, 0)
        items, as_repurchase = (column[rows] for column in self._withheld.columns.values())
        is_known = items < len(theirs.sold().ids)
        try:
            return theirs.bestsellers(request, items[is_known & ~as_repurchase], items[is_known & as_repurchase])
        except InputError as error:
            return error
