"""The class behind both ``nearkin serve`` and ``nearkin.api.open``."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from nearkin.app.serving.answers import Answer, Answers
from nearkin.app.serving.erasures import Erasures
from nearkin.app.serving.friend_answers import FriendAnswers
from nearkin.app.serving.item_answers import ItemAnswers
from nearkin.errors import InputError
from nearkin.formats.ids import spell_id
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.storage import Location

MOST_IN_CART = 200
_KINDS = {"item_recommendations": ItemAnswers, "friend_recommendations": FriendAnswers}


class Recommender:
    """Holds a published result in memory. Threads may share it.

    Ids may be of their own type, or text. ``top`` shortens a list, and ``shelf`` names a value of ``--shelves``.
    """

    def __init__(self, folder: Location, day: str | None = None) -> None:
        self._folder, self._day = folder, day
        self._erasures = Erasures(Output(folder).erased).noted()
        self._answers = self._load(Result.open(folder, day))

    def refresh(self) -> bool:
        """Follow any publish, rollback or erasure. On an error the old result stays, less erased users."""
        try:
            result = Result.open(self._folder, self._day)
            if result.manifest == self._answers.manifest:
                if self._erasures.is_unreadable:
                    self._erasures = self._erasures.noted()
                return False
            erasures = self._erasures.noted()
            self._answers = self._load(result)
        except Exception:
            self._erasures = self._erasures.read()
            raise
        self._erasures = erasures
        return True

    def for_user(self, user: Any, top: int | None = None, shelf: str | None = None) -> Answer:
        """The user's list, or popular items for a stranger."""
        known = None if self._erasures.holds(text := spell_id(user)) else text
        return self._answers.for_user(known, _checked(top), shelf)

    def for_cart(self, items: Iterable[Any], top: int | None = None, shelf: str | None = None) -> Answer:
        """A list for a visitor's cart or session, whose oldest item comes first."""
        return shortened(self.for_carts([items], shelf)[0], top)

    def for_carts(self, carts: Iterable[Iterable[Any]], shelf: str | None = None) -> list[Answer]:
        """Many at once cost far less than each alone."""
        return self._answers.for_carts([checked_cart(cart) for cart in carts], shelf)

    def similar(self, item: Any, top: int | None = None) -> Answer:
        return self._answers.similar(spell_id(item), _checked(top))

    def bought_together(self, item: Any, top: int | None = None) -> Answer:
        return self._answers.bought_together(spell_id(item), _checked(top))

    def friends(self, user: Any, top: int | None = None) -> Answer:
        # Read first: a refresh forgets them only after it has put a result without them in place.
        erasures = self._erasures
        return self._answers.friends(spell_id(user), _checked(top), erasures.holds)

    def about(self) -> Answer:
        """Which result it holds, and the seconds since that was published."""
        manifest = self._answers.manifest
        age = datetime.now(UTC) - datetime.fromisoformat(manifest.published)
        return {
            "kind": manifest.kind,
            "day": manifest.day,
            "published": manifest.published,
            "age_seconds": int(age.total_seconds()),
        }

    @staticmethod
    def _load(result: Result) -> Answers:
        if (kind := result.manifest.kind) not in _KINDS:
            raise InputError(f"{result.output} holds {kind}. Only item and friend recommendations can be served.")
        return _KINDS[kind](result)


def checked_cart(items: Iterable[Any]) -> list[str]:
    if isinstance(items, str | bytes):
        raise InputError("A cart is a list of items, even if it holds only one.")
    cart = [item if type(item) is str else spell_id(item) for item in items]
    if len(cart) > MOST_IN_CART:
        raise InputError(f"A cart may have {MOST_IN_CART} items, and this has {len(cart):,}. Send the latest.")
    return cart


def shortened(answer: Answer, top: int | None) -> Answer:
    return answer if _checked(top) is None else answer | {"items": answer["items"][:top]}


def _checked(top: int | None) -> int | None:
    if top is not None and top < 1:
        raise InputError("top must be at least 1.")
    return top
