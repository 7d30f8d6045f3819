"""What a recommendation's score is made of."""

from dataclasses import dataclass

from nearkin.formats.ids import spell_id
from nearkin.items.explain import Explanation

_MOST_PARTS = 6


@dataclass(frozen=True)
class Part:
    words: str
    """With ``{}`` where the item goes, if it names one."""
    value: float
    item: str | None = None
    weight: float | None = None
    similarity: float | None = None


@dataclass(frozen=True)
class Reasons:
    parts: list[Part]
    """They add up to the score. The chief cause comes first."""
    divisor: float | None
    """What each product of weight and similarity is divided by, if the model averages."""

    @property
    def has_products(self) -> bool:
        return any(part.similarity is not None for part in self.parts)


def reasons_of(explanation: Explanation, *, averages: bool) -> Reasons | None:
    causes: list[Part] = []
    always: list[Part] = []
    for one in explanation["contributions"]:
        item = None if one["item"] is None else spell_id(one["item"])
        part = Part(one["reason"] or "from {}", one["contribution"], item, one["rating"], one["similarity"])
        (always if one["signal"] in ("base", "boost") else causes).append(part)
    divisor = sum(abs(part.similarity or 0) for part in causes) if averages else None
    if explanation["popularity"]:
        causes.append(Part("popular", explanation["popularity"]))
    # What counts heavily against an item is shown too.
    causes.sort(key=lambda part: -abs(part.value))
    shown, rest = sorted(causes[:_MOST_PARTS], key=lambda part: -part.value), causes[_MOST_PARTS:]
    if rest:
        shown.append(Part(f"{len(rest):,} more", sum(part.value for part in rest)))
    return Reasons(shown + always, divisor) if shown or always else None
