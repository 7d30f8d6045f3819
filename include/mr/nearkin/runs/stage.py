"""Runs one stage of a plan, or reuses its work."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from threading import Lock
from types import MappingProxyType
from typing import Any
from uuid import uuid4

from nearkin.contract.budget import Budget
from nearkin.contract.context import Context, Facts
from nearkin.contract.engine import Engine, JobResult
from nearkin.contract.inputs import InputFile
from nearkin.contract.job import Job
from nearkin.contract.pipeline import Stage
from nearkin.contract.progress import Progress, WithoutMessages
from nearkin.contract.settings import JobSettings
from nearkin.contract.work import Destination, Work, WorkManifest
from nearkin.engines.local.engine import LocalEngine
from nearkin.errors import InputError
from nearkin.formats.sources.lakes import snapshot_of
from nearkin.results.work import read_work
from nearkin.runs.fingerprint import fingerprint
from nearkin.runs.plan import Plan
from nearkin.runs.work import commit_work, commits_of, reuse_work
from nearkin.storage import Location
from nearkin.units import format_bytes

_WORTH_ASKING_BYTES = 128 << 20

IMPORTING = Lock()
"""Threads that import libraries with circular imports at the same time can see half a module."""


def run_stage(
    plan: Plan, stage: Stage, engine: Engine, progress: Progress, finished: Mapping[str, Work] = MappingProxyType({})
) -> Work:
    """Returns a stage's work, which it reuses if that is whole and otherwise computes.

    ``finished`` holds work that this process has just made or checked. Its pieces, of which a year has hundreds, aren't
    checked again until the publish.
    """
    if work := reuse_work(plan.output, stage.name, plan.fingerprints[stage.name], plan.day):
        for message in work.manifest.messages:
            progress.tell(message)
        return work
    return _StageRun(plan, stage, engine, progress, finished).execute()


def mend_work(plan: Plan, engine: Engine, progress: Progress) -> None:
    """Rebuild whatever was damaged since its stage ran, for a publish that comes in a later process."""
    for stage in plan.pipeline.stages:
        if not reuse_work(plan.output, stage.name, plan.fingerprints[stage.name], plan.day):
            _rebuild(plan, stage, engine, progress)


def _rebuild(plan: Plan, stage: Stage, engine: Engine, progress: Progress) -> Work:
    # A database may give other rows now, and the stages that have run used the old ones.
    if stage.volatile and stage.volatile(plan.settings):
        raise InputError(f"The work of {stage.name} is missing or damaged. Run it again from its start.")
    progress.tell(f"The work of {stage.name} is missing or damaged, and is being rebuilt.")
    return _StageRun(plan, stage, engine, progress, {}).execute()


class _StageRun(Context[JobSettings]):
    """One execution of a stage: the context that its driver gets, which gathers its files and counters."""

    def __init__(
        self, plan: Plan, stage: Stage, engine: Engine, progress: Progress, finished: Mapping[str, Work]
    ) -> None:
        self._plan = plan
        self._finished = finished
        self._stage = stage
        self._engine = engine
        self._progress = progress
        self._fingerprint = plan.fingerprints[stage.name]
        self._draft = plan.output.work(stage.name, f".{self._fingerprint}.{uuid4().hex}")
        self._works: dict[str, Work] = {}
        # Sizes by the first step of the name, so that a piece finds its own without a look at all the others'.
        self._parts: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._checksums: dict[str, str] = {}
        self._input_checked = False
        self._counters: Counter[str] = Counter()
        self._engine_counters: Counter[str] = Counter()
        self._messages: list[str] = []
        self._pieces: dict[str, Work] = {}
        # Reading a setting that isn't in the fingerprint would make reuse wrong, so it fails instead.
        self._settings = plan.settings.model_copy()
        for name in type(plan.settings).model_fields.keys() - stage.settings:
            del self._settings.__dict__[name]

    def execute(self) -> Work:
        started = time.perf_counter()
        try:
            with IMPORTING:
                module = self._stage.load()
            facts = module.run(self, **self._stage.arguments) or {}
            self._input_checked = False
            self._check_input_unchanged()
            parts = {name: size for sizes in self._parts.values() for name, size in sizes.items()}
            manifest = WorkManifest(
                task=self._stage.name,
                fingerprint=self._fingerprint,
                parts=parts,
                checksums={name: self._checksums[name] for name in parts},
                facts=facts,
                counters=dict(self._counters),
                engine_counters=dict(self._engine_counters),
                messages=self._messages,
                tables=[table for table in self._stage.tables if self._parts.get(table)],
                pieces={key: piece.manifest.checksum for key, piece in self._pieces.items()},
                seconds=round(time.perf_counter() - started, 3),
            )
            draft = Work(self._draft, manifest, piece_folders={key: one.folder for key, one in self._pieces.items()})
            return commit_work(self._plan.output, draft, self._plan.file, self._plan.day)
        except BaseException:
            with suppress(OSError):
                commits_of(self._plan.output).abandon(self._draft)
            raise

    @property
    def settings(self) -> JobSettings:
        return self._settings

    @property
    def budget(self) -> Budget:
        return self._plan.budget

    @property
    def output(self) -> Location:
        return self._plan.output.folder

    def locate(self, path: str) -> Location:
        return self._plan.locate(path)

    def files(self, source: str) -> Sequence[InputFile]:
        if source not in self._stage.settings:
            raise LookupError(f"{self._stage.name} doesn't declare the setting {source}")
        return self._plan.files[source]

    def work(self, stage: str) -> Work:
        if stage not in self._stage.needs:
            raise LookupError(f"{self._stage.name} doesn't declare that it needs {stage}")
        if stage not in self._works:
            self._works[stage] = self._work_of(self._plan.pipeline.stage(self._stage.sources[stage]))
        return self._works[stage]

    def _work_of(self, source: Stage) -> Work:
        """The work of a stage that this one needs. It is computed here if it is on demand, missing or damaged."""
        plan = self._plan
        if source.idle and source.idle(plan.settings):
            return self._work_of(plan.pipeline.stage(source.sources[source.needs[0]]))
        if source in plan.pipeline.on_demand:
            return run_stage(plan, source, self._engine, WithoutMessages(self._progress), self._finished)
        work = self._finished.get(source.name)
        # An erasure removes the plan along with the work.
        if work and work.manifest.pieces and plan.file.exists():
            return work
        work = read_work(plan.output, source.name, plan.fingerprints[source.name], remember=True)
        return work or _rebuild(plan, source, self._engine, self._progress)

    def run(self, job: Job[Any], *, on_driver: bool = False) -> JobResult:
        if not job.splits():
            return JobResult([], {})
        engine = LocalEngine(self.budget) if on_driver and not self._plan.settings.in_process else self._engine
        result = engine.run(job, Destination(self._draft, self._fingerprint, self._plan.file), self._progress)
        self._input_checked = False
        for report in result.reports:
            for name, size in report.parts.items():
                self._parts[name.partition("/")[0]][name] = size
            self._checksums |= report.checksums
            self._counters.update(report.counters)
        self._engine_counters.update(result.engine_counters)
        return result

    def file(self, name: str) -> Location:
        return self._draft / name

    def discard(self, prefix: str) -> None:
        names = [name for sizes in self._parts.values() for name in sizes if name.startswith(prefix)]
        for name in names:
            del self._parts[name.partition("/")[0]][name]
        self._draft.remove_files(names)

    def count(self, counter: str, amount: int) -> None:
        self._counters[counter] += int(amount)

    def counter(self, counter: str) -> int:
        return self._counters[counter]

    def tell(self, message: str) -> None:
        self._messages.append(message)
        self._progress.tell(message)

    def require_disk(self, needed_bytes: float, what: str, remedy: str) -> None:
        # HDFS tells its free space only to a JVM of its own, which takes longer than writing this much.
        if needed_bytes < _WORTH_ASKING_BYTES and not self._plan.settings.in_process:
            return
        free = self._plan.output.folder.free_bytes()
        if needed_bytes > free:
            raise InputError(
                f"{what} would need about {format_bytes(needed_bytes)}, and {self._plan.output} has "
                f"{format_bytes(free)} free. {remedy}"
            )

    def piece_key(self, *depends_on: object) -> str:
        return fingerprint(self._stage.name, "piece", depends_on)

    def find_piece(self, key: str) -> Work | None:
        piece = reuse_work(self._plan.output, self._stage.name, key, None)
        if piece:
            self._pieces[key] = piece
            self._engine_counters["PIECES_REUSED"] += 1
        return piece

    def pieces_like(self, prefix: str) -> list[Work]:
        first, stop = (bisect_left(self._earlier_keys, bound) for bound in (prefix, prefix + "~"))
        keys = self._earlier_keys[first:stop]
        found = (read_work(self._plan.output, self._stage.name, key, remember=True) for key in keys)
        return [work for work in found if work and work.manifest.is_piece]

    @cached_property
    def _earlier_keys(self) -> list[str]:
        return sorted(entry.name for entry in self._draft.parent.entries() if not entry.is_hidden)

    def commit_piece(self, key: str, facts: Facts) -> Work:
        self._check_input_unchanged()
        self._engine_counters["PIECES_MADE"] += 1
        parts = {name.partition("/")[2]: size for name, size in self._parts.pop(key, {}).items()}
        checksums = {name: self._checksums[f"{key}/{name}"] for name in parts}
        manifest = WorkManifest(self._stage.name, key, parts, facts, is_piece=True, checksums=checksums)
        self._pieces[key] = commit_work(self._plan.output, Work(self.file(key), manifest), self._plan.file, None)
        return self._pieces[key]

    def _check_input_unchanged(self) -> None:
        """Raises if an input file has changed since the plan, whose fingerprints describe it as it was then."""
        if self._input_checked:
            return
        self._input_checked = True
        for source in self._plan.files.keys() & self._stage.settings:
            # A table's snapshot never changes, whatever is committed after it.
            files = [file for file in self._plan.files[source] if not snapshot_of(file)]
            entries = files[0].location.each(lambda file: file.location.stat(), files) if files else []
            for file, now in zip(files, entries, strict=True):
                if now is None or (now.size, now.version) != (file.size, file.version):
                    raise InputError(f"{file.location} changed during the run. Run it again from its start.")
