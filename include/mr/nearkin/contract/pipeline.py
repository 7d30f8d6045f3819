"""A pipeline, declared once: the command line and the DAG are both made from this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter
from importlib import import_module
from types import ModuleType
from typing import Any

from nearkin.contract.contents import Contents, Counters
from nearkin.contract.inputs import InputFile
from nearkin.contract.settings import JobSettings


@dataclass(frozen=True)
class Stage:
    module: str
    """Its last name is the stage's. It has ``run(context)``, and ``records(context)`` for ``nearkin show --stage``."""
    summary: str
    needs: tuple[str, ...] = ()
    """The stages whose work it reads."""
    settings: tuple[str, ...] = ()
    """The settings that it reads. They go into its fingerprint, and it can see no others."""
    tables: tuple[str, ...] = ()
    """The result tables that it writes. ``publish`` moves them away, so no stage reads them."""
    volatile: Callable[[Any], bool] | None = None
    """Given the settings: whether it reads something that can't be fingerprinted, so that no run may reuse it."""
    idle: Callable[[Any], bool] | None = None
    """For a stage on demand, given the settings: whether it has nothing to do, so that its first need stands in."""
    prefix: str = ""
    """Sets the name of a twin apart: the same module, run on other work."""
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    """For a need: the stage whose work it is given instead."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments of its ``run``."""

    @property
    def name(self) -> str:
        return self.prefix + self.module.rpartition(".")[2]

    @property
    def sources(self) -> dict[str, str]:
        """For each need, the stage that meets it."""
        return {need: self.stand_ins.get(need, need) for need in self.needs}

    def load(self) -> ModuleType:
        return import_module(self.module)


@dataclass(frozen=True)
class Pipeline:
    kind: str
    settings: type[JobSettings]
    stages: tuple[Stage, ...]
    """Each after those that it needs."""
    summarise: Callable[[Counters], str]
    """A sentence about a result, from each stage's counters."""
    view: str
    """A module with ``select(result, selection)`` and ``text_lines(table, batches)``, for ``show`` and ``export``."""
    contents: Contents | None = None
    """What its results hold. Only a pipeline that publishes nothing goes without."""
    has_times: Callable[[Any, Mapping[str, Sequence[InputFile]]], bool] | None = None
    """Given the settings and the input's files: whether a column of times can cut undated input at a day."""
    conflict: Callable[[Mapping[str, Any], Mapping[str, Any]], str | None] | None = None
    """Given the saved settings of a result and of the last one: why it may not follow that one, if it may not."""
    on_demand: tuple[Stage, ...] = ()
    """Stages with no task of their own: each runs inside the first stage that asks for its work, if any does."""

    def stage(self, name: str) -> Stage:
        return next(stage for stage in (*self.stages, *self.on_demand) if stage.name == name)

    def parents(self, name: str) -> tuple[str, ...]:
        """The stages with a task that ``name`` waits for, less those that another of them already waits for."""
        before = [stage.name for stage in self.stages if stage.name in self._ancestors[name]]
        return tuple(one for one in before if not any(one in self._ancestors[other] for other in before))

    @cached_property
    def _ancestors(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for stage in self.in_order():
            found[stage.name] = {*stage.sources.values()}.union(*(found[need] for need in stage.sources.values()))
        return found

    def in_order(self) -> list[Stage]:
        """All stages, those on demand too, each after those that it needs."""
        stages = {stage.name: stage for stage in (*self.stages, *self.on_demand)}
        order = TopologicalSorter({name: stage.sources.values() for name, stage in stages.items()}).static_order()
        return [stages[name] for name in order]


def twins(stages: Sequence[Stage], prefix: str, **stand_ins: str) -> tuple[Stage, ...]:
    """The same stages, on the work of the stand-ins and of each other. Their tables stay in their work."""
    renamed = {stage.name: prefix + stage.name for stage in stages} | stand_ins
    return tuple(
        replace(
            stage,
            prefix=prefix + stage.prefix,
            tables=(),
            stand_ins={need: renamed.get(source, source) for need, source in stage.sources.items()},
        )
        for stage in stages
    )
