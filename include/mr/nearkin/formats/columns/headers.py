"""Judges whether the first row of a text file names its columns."""

from nearkin.formats.columns.evidence import Evidence
from nearkin.formats.columns.roles import SUGGESTED, Names
from nearkin.formats.times import is_date
from nearkin.formats.values import is_number


def has_second_header(rows: list[list[str]], known: list[Names]) -> bool:
    """Whether its second row is words too: the names of several roles, or words above several columns of numbers."""
    if len(rows) < 3 or rows[0] == rows[1] or any(map(_is_typed, rows[0])) or any(map(_has_digit, rows[1])):
        return False
    second, rest = rows[1], rows[2:]
    below = [Evidence([row[at] for row in rest if at < len(row)]) for at in range(len(second))]
    if any(value in seen.filled for value, seen in zip(second, below, strict=True)):
        return False
    words = [value for value, seen in zip(second, below, strict=True) if seen.numbers or seen.dates]
    named = sum(any(names.strength(value) > SUGGESTED for value in second) for names in known)
    return named > 1 or len(Evidence(words).filled) > 1


def starts_with_header(rows: list[list[str]], known: list[Names]) -> bool | None:
    """None if these rows leave it open."""
    first, *rest = rows
    below = [
        [row[at] for row in rest if at < len(row) and row[at] and row != first] for at in range(min(len(first), 32))
    ]
    named = sum(any(names.strength(name) >= SUGGESTED for name in first[:32]) for names in known)
    if any(is_number(name) or is_date(name) for name in first):
        # A matrix, or a data frame, may have numbers for its later names.
        is_label = known[0].strength(first[0]) if first[0] else _are_ascending(first[1:])
        return bool(is_label) and len(first) > 3 and len({first[0], *below[0]}) > len(below[0])
    if any(name in column for name in first[:2] for column in below[:2]):
        return False
    if named:
        return True
    typed = [bool(column) and 2 * sum(map(_is_typed, column[:16])) > len(column[:16]) for column in below]
    if all(typed) or any(typed[2:]):
        return True
    # Unknown names above text ids are a header only if they are unlike every value below in their digits.
    digits = [(_has_digit(name), {*map(_has_digit, column)}) for name, column in zip(first, below, strict=False)]
    if any(in_name for in_name, _ in digits):
        return all(in_name and in_values == {False} for in_name, in_values in digits)
    if any(name in column for name, column in zip(first, below, strict=False)):
        return False
    return any(in_values == {True} for _, in_values in digits) or None


def _are_ascending(names: list[str]) -> bool:
    return all(name.isdecimal() and len(name) < 9 for name in names) and names == sorted({*names}, key=int)


def _is_typed(value: str) -> bool:
    return is_number(value) or is_date(value)


def _has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))
