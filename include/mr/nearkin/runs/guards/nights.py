"""What the guards remember of recent results, and what is usual by those.

Each manifest carries the measures of its own result and of those before it. So what is usual follows a rollback, and
outlives results that were replaced or have expired.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import islice
from statistics import median_low
from typing import Any, Self

from pydantic_core import to_json, to_jsonable_python

from nearkin.contract.contents import Contents
from nearkin.contract.settings import DAYS, GUARDS, HOUSEKEEPING, RESOURCES, Internal, JobSettings, Section
from nearkin.errors import InputError
from nearkin.results.manifest import DAMAGE, Manifest
from nearkin.results.output import Output

REMEMBERED = 7

USERS = "users"
ROWS, BYTES, BREADTH, MATCHED = "rows/", "bytes/", "breadth/", "matched/"
"""Each begins the names of a kind of measure."""


@dataclass(frozen=True)
class Night:
    """The measures of one result."""

    day: str | None
    settings: str
    """A digest of the settings that shape the result."""
    sources: list[str]
    """The path settings that were given."""
    window_days: int | None
    measures: dict[str, float] = field(default_factory=dict)
    overruled: bool = False
    """Whether it was published with a fault, as by force."""
    swollen: bool = False
    """Whether a few days with far too many rows made it larger than it will be once they have left the window."""

    @classmethod
    def counted(cls, model: type[JobSettings], contents: Contents, manifest: Manifest) -> Self:
        """A result's night, with only the measures that a manifest of any release gives."""
        figures, settings = contents.figures(manifest.counters), manifest.settings
        sources = [name for name, one in model.sources().items() if settings.get(name) or settings.get(one.table or "")]
        measures: dict[str, float] = {USERS: figures.users}
        measures |= {ROWS + name: rows for name, rows in figures.input_rows.items()}
        for name in sources:
            if name not in figures.input_rows and not (model.sources()[name].days or model.sources()[name].results):
                measures[BYTES + name] = sum(file["size"] for file in manifest.inputs.get(name, ()))
        measures |= {BREADTH + name: count for name, count in figures.breadth.items() if count is not None}
        measures |= {MATCHED + name: part for name, part in figures.matched.items() if part is not None}
        if figures.concentration is not None:
            measures["concentration"] = figures.concentration
        return cls(manifest.day, _digest(model, settings), sources, settings.get("window_days"), measures)


@dataclass(frozen=True)
class Recent:
    """Earlier results, the nearest first."""

    nights: list[Night]

    @classmethod
    def before(cls, output: Output, day: str | None, model: type[JobSettings], contents: Contents) -> Self:
        """Reads the nights up to this day, and lowers their counts for the users who were erased since."""
        nights: list[Night] = []
        for manifest in islice(earlier_results(output, day), REMEMBERED):
            with suppress(*DAMAGE):
                found = [Night(**saved) for saved in manifest.nights] or [Night.counted(model, contents, manifest)]
                left = max(0, 1 - manifest.erased_users / max(1, found[0].measures[USERS]))
                nights += [_lowered(night, left) for night in found]
                if manifest.nights:
                    break
        return cls(nights)

    def standards_for(self, tonight: Night, least_users: int) -> Self:
        """The nights whose sizes tonight's are compared with.

        Tiny first trials are left out. So are swollen nights, unless tonight and all the others are swollen.
        """
        ordinary = [night for night in self.nights if night.overruled or not night.swollen]
        nights = (ordinary or (self.nights if tonight.swollen else []))[:REMEMBERED]
        while len(nights) > 1 and nights[-1].measures[USERS] < least_users <= nights[0].measures[USERS]:
            nights.pop()
        return type(self)(nights)

    def with_settings_of(self, tonight: Night) -> Self:
        return type(self)([night for night in self.nights if night.settings == tonight.settings])

    def usual(self, measure: str) -> float | None:
        """The median, or the lower of the nearest two if that is more, as while a shop grows.

        After a night that was overruled it is at most the nearest, so that the next night passes.
        """
        nights = [night for night in self.nights if measure in night.measures]
        if not (values := [night.measures[measure] for night in nights]):
            return None
        usual = max(median_low(values), min(values[:2]))
        return min(usual, values[0]) if any(night.overruled for night in nights) else usual

    def followed_by(self, tonight: Night) -> list[dict[str, Any]]:
        """The nights to save in tonight's manifest, tonight first. A day that is run again counts once."""
        same_day = [night for night in self.nights if tonight.day and night.day == tonight.day]
        tonight = replace(tonight, overruled=any(night.overruled for night in (tonight, *same_day)))
        others = [night for night in self.nights if night not in same_day and (night.overruled or not night.swollen)]
        return [vars(night) for night in (tonight, *others[:REMEMBERED])]


def earlier_results(output: Output, day: str | None) -> Iterator[Manifest]:
    """The result that one of this day would replace, and those that it would follow, the nearest first."""
    for other in [other for other in reversed(output.days()) if other <= day] if day else [None]:
        # A damaged manifest of another day is no reason to stop every later night.
        with suppress(InputError):
            if manifest := Manifest.read(output.manifest(other)):
                yield manifest


def _lowered(night: Night, left: float) -> Night:
    counts = {name: int(n * left) for name, n in night.measures.items() if name.startswith((USERS, ROWS, BREADTH))}
    return replace(night, measures=night.measures | counts)


def _digest(model: type[JobSettings], settings: dict[str, Any]) -> str:
    """A digest of the settings that shape a result and differ from their defaults. A path counts only as given."""
    unshaping = (DAYS, RESOURCES, GUARDS, HOUSEKEEPING)
    ignored = {"output", *model.marked(Internal), *(n for n, one in model.marked(Section).items() if one in unshaping)}
    paths = {*model.sources(), *(source.table for source in model.sources().values())}
    chosen = {
        name: name in paths or settings[name]
        for name, one in sorted(model.model_fields.items())
        if name in settings.keys() - (ignored - {"window_days"})
        and (one.is_required() or settings[name] != to_jsonable_python(one.get_default(call_default_factory=True)))
    }
    return sha256(to_json(chosen)).hexdigest()[:12]
