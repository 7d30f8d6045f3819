"""Numbers, times and names as the page writes them."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from nearkin.units import counted

# These counters keep the names that Hadoop jobs give them.
_COUNTERS = {"MAP_COUNTER": "users", "MAP_OUT_COUNTER": "pairs emitted", "REDUCE_COUNTER": "pairs written"}
SIGNALS = {
    "model": "the score of the run's own model",
    "neighbours": "what people with the same items chose",
    "taste": "broad patterns in who has what",
    "popularity": "how many have the item, and how lately",
    "ratings": "how well it is rated",
    "activity": "how much the user does",
    "sequence": "what others chose next",
    "repeats": "what the user buys again",
    "events": "each kind of event apart",
    "catalogue": "likeness in the catalogue",
}


def number(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() or abs(value) >= 1000 else f"{value:.4g}"


def percent(share: float) -> str:
    return f"{share:.1%}"


def seconds(value: float) -> str:
    if value >= 120:
        return f"{value / 60:,.1f} min"
    return f"{value:.1f} s" if value >= 1 else f"{value * 1000:.0f} ms"


def label(counter: str) -> str:
    return _COUNTERS.get(counter) or counter.replace("_", " ").lower()


def width(value: float, whole: float) -> str:
    """As a CSS length."""
    return f"{100 * max(0.0, value) / whole:.2f}%" if whole > 0 else "0%"


def ago(moment: datetime | str) -> str:
    """The server doesn't know the browser's time zone, and this is right in all."""
    passed = (
        datetime.now(UTC) - (datetime.fromisoformat(moment) if isinstance(moment, str) else moment)
    ).total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if passed >= 2 * length:
            return f"{counted(int(passed // length), unit)} ago"
    return "just now"


def local_time(moment: str, timezone: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M} {timezone}"
