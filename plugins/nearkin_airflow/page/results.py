"""What a pipeline, or one of its experiments, has published."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property, lru_cache
from typing import NamedTuple

from nearkin.errors import InputError, NearkinError
from nearkin.evaluation.published import PUBLISHED
from nearkin.results.changes import figures_of
from nearkin.results.manifest import Manifest
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.storage import Location
from nearkin.units import counted
from nearkin_airflow.deployment import Deployment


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

    def open(self, day: str) -> Opened:
        """The result of that day, or else the newest."""
        if not day or day in self.days[-1:]:
            return self.newest
        return self._open(day) if day in self.days else Opened(None)

    def manifest(self, day: str) -> Manifest | None:
        """Without its list of input files. None if there is none, or it is damaged."""
        return _outline(self.output.manifest(day), self._versions[day]) if day in self._versions else None

    def prediction(self, day: str | None) -> float | None:
        """The nDCG of a day's lists on the next day's rows, which that day's run measured."""
        later = self.manifest(str(date.fromisoformat(day) + timedelta(1))) if day else None
        report = later.stages["hindsight"].reported if later and "hindsight" in later.stages else None
        return float(report["methods"][PUBLISHED]["ndcg"]) if report else None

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


@lru_cache(maxsize=512)
def _outline(file: Location, version: str) -> Manifest | None:
    try:
        manifest = Manifest.read(file)
    except InputError:
        return None
    return manifest and replace(manifest, inputs={})
