"""The roles that columns play in each kind of file, and how strongly a column's name speaks for one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

Positions = dict[str, int]
"""Each role's column. The role ``clock`` is a time of day, beside a time that is only a date."""

ID_ROLES = ("user", "item")
CERTAIN, LIKELY, SUGGESTED, HINTED = 4, 3, 2, 1
"""Only a certain name stands against the column's values."""

_PLAIN_ENDINGS = ("id", "no", "key")
_ID_ENDINGS = (*_PLAIN_ENDINGS, "code", "number", "num", "nr", "uuid", "guid", "ref", "idx", "index", "hash")
_LABEL_ENDINGS = ("name", "title", "email")
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_TYPE_NOTE = re.compile(r":(token|float)(_seq)?$")
_FRAME_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__|index|level_0|\.\.\.1")


@lru_cache(4096)
def words_of(name: str) -> tuple[str, ...]:
    """``InvoiceNo``, ``invoice_no`` and ``Invoice No.`` have the same."""
    return tuple(word.casefold() for word in _WORD.findall(_TYPE_NOTE.sub("", name)))


def letters_of(name: str) -> str:
    return "".join(words_of(name))


def is_index(name: str) -> bool:
    """Whether a data frame saves its row numbers under this name."""
    return _FRAME_INDEX.fullmatch(name) is not None


def is_id(name: str) -> bool:
    return words_of(name)[-1:] == ("id",)


def is_event_value(name: str) -> bool:
    """Whether it holds a figure whose meaning depends on the row's event, such as a rating or a price."""
    return words_of(name)[-1:] == ("value",)


def is_label(name: str) -> bool:
    """Whether it says what state a row is in, or of what kind it is."""
    return not is_id(name) and not {*words_of(name)}.isdisjoint(("status", "type", "method", "currency"))


def is_amount(name: str) -> bool:
    amounts = "quantity qty units price amount cost total revenue value discount tax count plays duration age"
    return not {*words_of(name)[-1:]}.isdisjoint(amounts.split())


@dataclass(frozen=True)
class Names:
    """Those of a role, each a text of nouns between spaces."""

    certain: str
    likely: str = ""
    last_words: str = ""
    """They suggest the role at the end of a longer name, as in ``Book-Rating``."""
    hints: str = ""
    """They serve only for want of any other name."""
    against: str = ""
    """Words that make it something else, as in ``average_rating``."""
    is_id: bool = False
    """A noun may then have an ending, as in ``customer_id`` or ``StockCode``."""
    may_be_several: bool = False
    """A name in the plural then hints at the role."""

    @lru_cache(4096)  # noqa: B019
    def strength(self, name: str) -> int:
        words = words_of(name)
        whole, certain, likely = "".join(words), self.certain.split(), self.likely.split()

        def ends(nouns: list[str], endings: tuple[str, ...]) -> bool:
            return self.is_id and any(
                whole.removesuffix(ending) in nouns for ending in endings if whole.endswith(ending)
            )

        if whole in certain or ends(certain, _PLAIN_ENDINGS) or ends(likely, _ID_ENDINGS):
            return CERTAIN
        if whole in likely or ends(certain, _ID_ENDINGS):
            return LIKELY
        if not words or self.rules_out(name):
            return 0
        has_ending = self.is_id and words[-1] in _ID_ENDINGS and len(words) > 1
        noun = words[-2].removesuffix("s") if has_ending and "." in name else words[-1 - has_ending]
        if noun in self.last_words.split() + (certain + likely) * has_ending:
            return SUGGESTED
        if self.is_id and words[-1].removesuffix("id") in self.last_words.split():
            return SUGGESTED
        if self.is_id and words[1:] and words[-1] in _LABEL_ENDINGS and words[-2].endswith((*self.last_words.split(),)):
            return HINTED
        is_plural = self.may_be_several and name[-1] in "sS" and self.strength(name[:-1]) > HINTED
        return HINTED if is_plural or whole in self.hints.split() or ends(certain + likely, _LABEL_ENDINGS) else 0

    def rules_out(self, name: str) -> bool:
        return not set(words_of(name)).isdisjoint(self.against.split())


USER = Names(
    "user uid customer visitor member reviewer account",
    "client cust buyer shopper person player listener viewer reader subscriber student profile",
    last_words="user customer",
    hints="email emailaddress login userpseudoid anonymousid distinctid",
    is_id=True,
)
ITEM = Names(
    "item iid sku asin isbn product movie article artist track book stockcode stockno stockid courseid contentid",
    "prod goods variant ean upc gtin barcode listing song album game video film anime recipe business venue post app",
    last_words="item sku asin isbn product",
    hints="title",
    is_id=True,
    may_be_several=True,
)
_RATING = Names(
    "rating ratings score stars weight preference pref",
    "overall reviewscore",
    last_words="rating stars",
    against="average avg mean median num number total min max content age",
)
_TIME = Names(
    "time timestamp ts datetime eventtime eventtimestamp createdat ratedat",
    "date day dt created t epoch",
    last_words="time timestamp date datetime ts dt at on utc unix ms",
    against="birth birthday birthdate dob born release released published "
    "signup registered registration joined expiry expires",
)
_EVENT = Names(
    "event eventtype eventname action actiontype",
    "behavior behaviour behaviortype behaviourtype interaction interactiontype activity activitytype",
)
_BASKET = Names(
    "basket order invoice receipt",
    "cart transaction checkout",
    last_words="session",
    hints="visit visitid",
    is_id=True,
)


@dataclass(frozen=True)
class Roles:
    """How a kind of file speaks of its columns. Links and interests are read as ratings are, in other words."""

    option: str | None
    """The option that chooses the columns."""
    words: Mapping[str, str]
    """What each role that the file can have is called."""
    names: Mapping[str, Names]
    between_users: bool = False
    """The second id is a user's too. Such a row's rating only says, if it is negative, that it is no link."""


RATINGS = Roles(
    "--columns",
    {role: role for role in ("user", "item", "rating", "time", "event", "basket")},
    {"user": USER, "item": ITEM, "rating": _RATING, "time": _TIME, "event": _EVENT, "basket": _BASKET},
)
INTERESTS = Roles(
    "--interest-columns",
    {"user": "user", "item": "item", "rating": "weight", "time": "time"},
    {
        "user": USER,
        "item": replace(ITEM, certain=f"{ITEM.certain} interest tag topic"),
        "rating": replace(_RATING, certain=f"{_RATING.certain} count plays playcount"),
        "time": _TIME,
    },
)
_ENDS = {
    "user": Names(
        f"{USER.certain} id1 userid1 from src user1 usera fromuser source follower blocker",
        "requester sender inviter truster person1 node1 fromnode",
        is_id=True,
    ),
    "item": Names(
        "id2 userid2 to dst user2 userb touser target followee blocked blockeduser friend other",
        "addressee receiver recipient invitee trustee followed following person2 node2 tonode",
        is_id=True,
    ),
}
LINKS = Roles(
    "--link-columns",
    {"user": "user", "item": "friend", "rating": "weight", "time": "time"},
    {**_ENDS, "rating": Names("", "weight rating score sign trust"), "time": _TIME},
    between_users=True,
)
PAIRS = Roles(None, {"user": "user", "item": "other"}, _ENDS, between_users=True)
"""Pairs of users that hold whenever they were made, such as blocks."""
USER_ITEM_PAIRS = Roles(None, {"user": "user", "item": "item"}, {"user": USER, "item": ITEM})
