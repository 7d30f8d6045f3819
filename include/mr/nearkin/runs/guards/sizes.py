"""Guards that compare a count of the input, or of the result, with what is usual."""

from collections.abc import Iterator
from dataclasses import replace

from nearkin.contract.settings import JobSettings
from nearkin.runs.guards.findings import Finding, RefusedIn
from nearkin.runs.guards.nights import BREADTH, BYTES, MATCHED, ROWS, USERS, Night, Recent
from nearkin.units import counted, format_bytes

_COLLAPSED, _ODD = 1 / 5, 1 / 2
_ODD_RISE_IN_CONCENTRATION = 0.25
_LEAST_BREADTH = 20


def judge_inputs(settings: JobSettings, tonight: Night, recent: Recent, days_of_input: int | None) -> Iterator[Finding]:
    """Finds inputs that have shrunk, or no longer match each other, whatever settings have changed.

    ``days_of_input`` is how far back the input goes, if that is known.
    """
    given_up = {source for night in recent.nights for source in night.sources} - {*tonight.sources}
    for source, rows in _of_kind(tonight, ROWS):
        # An input that is no longer asked for isn't missing.
        if not rows and given_up and source not in tonight.sources:
            continue
        marked = settings.sources()[source]
        standards = Recent([_in_window_of(tonight, night, days_of_input) for night in recent.nights])
        usual = int((standards if marked.days == "window" else recent).usual(ROWS + source) or 0)
        if usual >= settings.guard_from and rows < settings.min_rows_share * usual:
            is_main = marked.days == "window" or source in ("input", "profiles")
            yield Finding(
                RefusedIn.NIGHTLY_RUNS if is_main else RefusedIn.REPEATED_RUNS,
                f"This result is made from {counted(int(rows), 'row')} of {source}, and a usual one from {usual:,}: "
                f"less than the --min-rows-share of {settings.min_rows_share:g}.",
            )
    for source, size in _of_kind(tonight, BYTES):
        if (usual := int(recent.usual(BYTES + source) or 0)) >= settings.guard_from and size < _ODD * usual:
            sizes = f"{format_bytes(size)}, and usually {format_bytes(usual)}"
            yield Finding(RefusedIn.NO_RUN, f"The file of --{source.replace('_', '-')} has {sizes}.")
    for what, part in _of_kind(tonight, MATCHED) if has_enough_users(settings, recent) else ():
        if part < _ODD * (usual_part := recent.usual(MATCHED + what) or 0):
            refused_in = RefusedIn.REPEATED_RUNS if part < _COLLAPSED * usual_part else RefusedIn.NO_RUN
            yield Finding(refused_in, f"{part:.0%} of {what}, and usually {usual_part:.0%}. Do their ids still match?")


def judge_result(settings: JobSettings, tonight: Night, alike: Recent) -> Iterator[Finding]:
    """Finds a result that serves fewer users, or less variety, than the recent ones with its settings."""
    if not has_enough_users(settings, alike):
        return
    users, usual = int(tonight.measures[USERS]), int(alike.usual(USERS) or 0)
    if users < settings.min_users_share * usual:
        yield Finding(
            RefusedIn.NIGHTLY_RUNS,
            f"This result serves {counted(users, 'user')}, and a usual one {usual:,}: "
            f"less than the --min-users-share of {settings.min_users_share:g}.",
        )
    # Fewer users explain a narrower result, and have a guard of their own.
    shrunk = min(1, users / usual)
    for what, count in _of_kind(tonight, BREADTH):
        usual = int(alike.usual(BREADTH + what) or 0)
        if usual >= _LEAST_BREADTH and count < _ODD * shrunk * usual:
            refused_in = RefusedIn.REPEATED_RUNS if count < _COLLAPSED * shrunk * usual else RefusedIn.NO_RUN
            yield Finding(refused_in, f"The number of {what} is {int(count):,}, and usually {usual:,}.")
    before = [night.measures["concentration"] for night in alike.nights if "concentration" in night.measures]
    if before and (now := tonight.measures.get("concentration", 0)) > max(before) + _ODD_RISE_IN_CONCENTRATION:
        yield Finding(
            RefusedIn.NO_RUN, f"The lists' concentration is {now:.0%}, and lately was {max(before):.0%} at most."
        )


def has_enough_users(settings: JobSettings, recent: Recent) -> bool:
    return (recent.usual(USERS) or 0) >= settings.guard_from


def has_grown(tonight: Night, recent: Recent, factor: float) -> bool:
    counts = (name for name in tonight.measures if name.startswith((USERS, ROWS, BREADTH)))
    return any(tonight.measures[name] > factor * usual for name in counts if (usual := recent.usual(name)))


def _of_kind(night: Night, kind: str) -> Iterator[tuple[str, float]]:
    return ((name.removeprefix(kind), value) for name, value in night.measures.items() if name.startswith(kind))


def _in_window_of(tonight: Night, night: Night, days_of_input: int | None) -> Night:
    """An earlier night with its measures scaled down to tonight's window, or with none if the ratio is unknown."""
    if tonight.window_days in (None, night.window_days):
        return night
    assert tonight.window_days
    days = min(filter(None, (night.window_days, days_of_input)), default=None)
    part = min(1, tonight.window_days / days) if days else None
    return replace(night, measures={name: count * part for name, count in night.measures.items()} if part else {})
