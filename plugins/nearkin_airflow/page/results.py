"""What a pipeline, or one of its experiments, has published."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from nearkin.errors import InputError, NearkinError
from nearkin.results.changes import figures_of
from nearkin.results.kept import Kept
from nearkin.results.manifest import Manifest
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.storage import Location
from nearkin.units import counted
from nearkin_airflow.deployment import Deployment

_CHECK_STANDS_SECONDS = 600
_CHECKS_AT_ONCE = 8


class Opened(NamedTuple):
    result: Result | None
    """None if there is none, or its manifest can't be read."""
    damage: str = ""


@dataclass(frozen=True)
class Results:
    deployment: Deployment
    experiment: str = ""

    @cached_property
    def output(self) -> Output:
        site = self.deployment.config
        if self.experiment:
            return Output(self.deployment.experiments.output(self.experiment))
        return Output(site.locate(site.under_root(self.deployment.values["output"])))

    @cached_property
    def days(self) -> list[str]:
        return list(self._versions)

    @cached_property
    def newest(self) -> Opened:
        return self._open(None) if self.days or self.output.has_result() else Opened(None)

    @cached_property
    def withdrawn_days(self) -> set[str]:
        """Those whose last result a rollback took back. An empty one stands for a result with no day."""
        return {day or "" for day in Kept.read(self.output).withdrawn_days}

    def damaged(self, days: Iterable[str]) -> set[str]:
        """The days whose result can't be read whole. A check stands for a while, or until its day is opened."""
        keys = {day: (day, self._versions[day]) for day in days if day in self._versions}
        unchecked = [day for day, key in keys.items() if key not in self._is_damaged or day == self.days[-1]]
        with ThreadPoolExecutor(_CHECKS_AT_ONCE) as threads:
            list(threads.map(self.open, unchecked))
        return {day for day, key in keys.items() if self._is_damaged[key]}

    def open(self, day: str) -> Opened:
        """The result of that day, or else the newest."""
        if day not in self.days:
            return Opened(None) if day else self.newest
        opened = self.newest if day == self.days[-1] else self._open(day)
        self._is_damaged[day, self._versions[day]] = bool(opened.damage)
        return opened

    def manifest(self, day: str) -> Manifest | None:
        """Without its list of input files. None if there is none, or it is damaged."""
        return _outline(self.output.manifest(day), self._versions[day]) if day in self._versions else None

    def prediction(self, day: str | None) -> dict[str, Any]:
        """How a day's lists did on the next day's rows, as that day's run reported it. Empty if none did."""
        later = self.manifest(str(date.fromisoformat(day) + timedelta(1))) if day else None
        return later.stages["hindsight"].reported if later and "hindsight" in later.stages else {}

    def summary(self, manifest: Manifest) -> str:
        """One line on a result. The stages' counters are from before any erasure, so after one it has fewer figures."""
        pipeline = self.deployment.pipeline
        if not (manifest.erased_users and pipeline.contents):
            return pipeline.summarise(manifest.counters)
        left = figures_of(pipeline.contents, manifest)
        return (
            f"{counted(left.rows, 'row')} of {pipeline.contents.main_table} for {counted(left.users, 'user')}, "
            f"after the erasure of {manifest.erased_users:,}."
        )

    @cached_property
    def _versions(self) -> dict[str, str]:
        """Of each day's manifest."""
        files = self.output.manifests()
        entries = next(iter(files.values())).parent.entries() if files else []
        versions = {entry.name: entry.version for entry in entries}
        return {day: versions[file.name] for day, file in files.items() if file.name in versions}

    @cached_property
    def _is_damaged(self) -> dict[tuple[str, str], bool]:
        """By day and its manifest's version. Visits share it."""
        return _checks(str(self.output), int(time.monotonic() // _CHECK_STANDS_SECONDS))

    def _open(self, day: str | None) -> Opened:
        result = None
        try:
            found = Result.open(self.output.folder, day)
            if (kind := found.manifest.kind) != self.deployment.entry.kind:
                raise InputError(f"{self.output} holds the results of {kind}. Give this pipeline its own output.")
            (result := found).check()
        except NearkinError as error:
            return Opened(result, str(error))
        return Opened(result)


@lru_cache(maxsize=64)
def _checks(output: str, period: int) -> dict[tuple[str, str], bool]:
    return {}


@lru_cache(maxsize=512)
def _outline(file: Location, version: str) -> Manifest | None:
    try:
        manifest = Manifest.read(file)
    except InputError:
        return None
    return manifest and replace(manifest, inputs={})
