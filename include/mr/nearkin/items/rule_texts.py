"""The text of ``--at-most`` and ``--boost``, and the share of ``--max-repurchases``."""

from nearkin.contract.settings import MOST_TOP
from nearkin.formats.conditions import Condition, parse_conditions

_MOST_FACTOR = 1000


def parse_cap(text: str) -> tuple[str, int]:
    """``brand=2`` as the column and the limit."""
    column, _, limit = (part.strip() for part in text.rpartition("="))
    if not (column and limit.isdecimal() and 1 <= int(limit) <= MOST_TOP):
        raise ValueError(f"write a column and a number from 1 to {MOST_TOP:,}, as in brand=2")
    return column, int(limit)


def most_repurchases(share: float | None, top: int) -> int | None:
    """``--max-repurchases`` as a number of a list's items."""
    # Rounded first, since 0.29 × 100 is just below 29.
    return None if share is None else int(round(share * top, 6))


def parse_boost(text: str) -> tuple[list[Condition], float]:
    """``margin>0.3:1.5`` as the conditions and the factor."""
    condition, _, written = text.rpartition(":")
    try:
        factor = float(written)
    except ValueError:
        factor = 0.0
    if not (condition.strip() and 1 / _MOST_FACTOR <= factor <= _MOST_FACTOR):
        raise ValueError(
            f"write a condition, a colon and a factor from {1 / _MOST_FACTOR} to {_MOST_FACTOR:,}, as in brand=Acme:1.5"
        )
    return parse_conditions([condition]), factor
