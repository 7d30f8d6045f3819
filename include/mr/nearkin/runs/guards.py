"""Refuses a result that is empty, or much smaller than the last one."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic_core import to_jsonable_python

from nearkin.contract.contents import Contents
from nearkin.contract.settings import GUARDS, HOUSEKEEPING, RESOURCES, Internal, JobSettings, Section
from nearkin.errors import InputError, RefusalError
from nearkin.results.changes import figures_of
from nearkin.results.manifest import Manifest
from nearkin.results.output import Output
from nearkin.runs.days import DAY_PLACEHOLDER
from nearkin.runs.plan import Plan
from nearkin.units import counted

# One night with other settings must not leave the next unguarded, but a result of long ago is no measure.
_LOOKED_BACK = 7


class GuardError(RefusalError):
    """A guard refused a result. The last one stays, and ``force`` would publish this one."""


def earlier_results(output: Output, day: str | None) -> Iterator[Manifest]:
    """The result that one of this day would replace, and those that it would follow, the nearest first."""
    for other in [other for other in reversed(output.days()) if other <= day] if day else [None]:
        # A damaged manifest of another day is no reason to stop every later night.
        with suppress(InputError):
            if manifest := Manifest.read(output.manifest(other)):
                yield manifest


def check_guards(plan: Plan, contents: Contents, manifest: Manifest, *, scheduled: bool) -> list[str]:
    """Raises ``GuardError``, or returns the result's flags."""
    faults = list(_faults(plan, contents, manifest, scheduled=scheduled))
    if faults and not plan.settings.force:
        raise _refusal(plan, " ".join(faults))
    return [f"{fault} It was published by force." for fault in faults]


def _faults(plan: Plan, contents: Contents, manifest: Manifest, *, scheduled: bool) -> Iterator[str]:
    earlier = list(islice(earlier_results(plan.output, plan.day), _LOOKED_BACK))
    if earlier and not figures_of(contents, manifest).rows and (had := figures_of(contents, earlier[0]).rows):
        yield f"This result has no rows, and {_named(earlier[0])} has {had:,}."
    elif plan.day or scheduled:
        model = plan.pipeline.settings
        asked = _deciding_settings(model, manifest)
        if last := next((other for other in earlier if _deciding_settings(model, other) == asked), None):
            yield from _falls(plan.settings, contents, manifest, last)


def _falls(settings: JobSettings, contents: Contents, manifest: Manifest, last: Manifest) -> Iterator[str]:
    now, before = figures_of(contents, manifest), figures_of(contents, last)
    # Users who were erased since take their rows with them.
    not_erased = before.users / (before.users + last.erased_users) if last.erased_users else 1

    def fell(count: int, earlier: int, least: float) -> bool:
        return earlier >= settings.guard_from and count < least * earlier

    if fell(now.users, before.users, settings.min_users_share):
        yield (
            f"This result serves {counted(now.users, 'user')}, and {_named(last)} served {before.users:,}: "
            f"less than the --min-users-share of {settings.min_users_share:g}."
        )
    for source, rows in now.input_rows.items():
        if fell(rows, before.input_rows[source], settings.min_rows_share * not_erased):
            yield (
                f"This result is made from {counted(rows, 'row')} of {source}, and {_named(last)} from "
                f"{before.input_rows[source]:,}: less than the --min-rows-share of {settings.min_rows_share:g}."
            )


def _deciding_settings(model: type[JobSettings], manifest: Manifest) -> dict[str, Any]:
    """Those that decide the rows. One that is newer than the manifest had its default."""
    ignored = {name for name, section in model.marked(Section).items() if section in (RESOURCES, GUARDS, HOUSEKEEPING)}
    ignored |= {"day", "output", *model.marked(Internal)}
    values = {
        name: manifest.settings[name]
        if name in manifest.settings
        else to_jsonable_python(field.get_default(call_default_factory=True))
        for name, field in model.model_fields.items()
        if name not in ignored
    }
    return values | {name: _without_day(values[name], manifest.day) for name in model.sources()}


def _without_day(paths: str | list[str] | None, day: str | None) -> list[str]:
    """A script that writes each night's date into a path hasn't changed a setting."""
    listed = [paths] if isinstance(paths, str) else paths or []
    for mark in ("-", "/", "_", "") if day else ():
        listed = [path.replace(str(day).replace("-", mark), DAY_PLACEHOLDER) for path in listed]
    return listed


def _named(manifest: Manifest) -> str:
    return f"that of {manifest.day}" if manifest.day else "the last one"


def _refusal(plan: Plan, cause: str) -> GuardError:
    absent = f" The window lacks {counted(len(plan.absent_days), 'day')} of input." if plan.absent_days else ""
    return GuardError(
        f"{cause}{absent} Nothing was published, and the last result stays. Check the input, or give --force."
    )
