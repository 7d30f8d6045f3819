"""Fixes what a run will read and compute, once, so that all its tasks agree."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any, Self
from uuid import uuid4

from nearkin.contract.budget import Budget
from nearkin.contract.inputs import InputFile
from nearkin.contract.pipeline import Pipeline
from nearkin.contract.settings import Code, JobSettings
from nearkin.errors import InputError
from nearkin.packages import digest_of, packages_of
from nearkin.results.manifest import DAMAGE
from nearkin.results.output import Output
from nearkin.runs.days import fill_day, list_source
from nearkin.runs.fingerprint import code_version, fingerprint
from nearkin.runs.retention import RELEASED, clear_old_work, future_days, today
from nearkin.runs.swap import swaps_of
from nearkin.storage import Locate, Location

_OVERTAKEN = "Users were erased while this run was under way, so nothing was published. Run it again from its start."
_SAVED_AS_THEY_ARE = ("fingerprints", "absent_days", "warnings", "follows_day", "erasures")


@dataclass(frozen=True)
class Plan:
    """A run's settings, input files and fingerprints, fixed at its start.

    While its file is in ``_work/_runs`` and isn't released, the run's work is not cleared.
    """

    id: str
    pipeline: Pipeline
    settings: JobSettings
    budget: Budget
    output: Output
    files: dict[str, list[InputFile]]
    fingerprints: dict[str, str]
    absent_days: list[str]
    warnings: list[str]
    follows_day: bool
    """Whether the day chose some of the input's files."""
    erasures: dict[str, str | None]
    """The version of each list of erased users that binds the run, by path; None where there was no list yet."""
    locate: Locate

    @classmethod
    def make(
        cls, pipeline: Pipeline, settings: JobSettings, budget: Budget, locate: Locate, experiment_of: str | None = None
    ) -> Self:
        """List the input, claim the output folder and save the plan there.

        An experiment also leaves out those who were erased from the output that it is an experiment of, and
        any run those who were erased from an output that it reads.
        """
        output = Output(locate(settings.output))
        if settings.day and settings.day > (now := today(settings.timezone)):
            raise InputError(f"The day {settings.day} is after today, {now} in {settings.timezone}. Check --day.")
        listings = {name: list_source(settings, name, locate) for name in settings.sources()}
        files = {name: listing.files for name, listing in listings.items()}
        read = [path for name, source in settings.sources().items() if source.results for path in settings.paths(name)]
        binding = [output, *(Output(locate(path)) for path in (experiment_of or settings.output, *read))]
        erased = {one.erased: one.erased.stat() for one in binding}
        digests = [
            InputFile(file, entry.size, entry.version, None, settings.notation)
            for file, entry in erased.items()
            if entry
        ]
        files["drop_users"] = [*files["drop_users"], *digests]
        run_id = uuid4().hex
        plan = cls(
            id=run_id,
            pipeline=pipeline,
            settings=settings,
            budget=budget,
            output=output,
            files=files,
            fingerprints=_fingerprints(pipeline, settings, budget, files, run_id),
            absent_days=sorted({day for listing in listings.values() for day in listing.absent_days}),
            warnings=[warning for listing in listings.values() for warning in listing.warnings],
            follows_day=any(listing.follows_day for listing in listings.values()),
            erasures={str(file): entry.version if entry else None for file, entry in erased.items()},
            locate=locate,
        )
        inputs = [locate(fill_day(path, settings.day)) for name in files for path in settings.paths(name)]
        plan.output.claim(pipeline.kind, plan.day, inputs)
        if future := future_days(output):
            plan.warnings.append(f"{output} has a result for {future[-1]}, a future day. Publishing withdraws it.")
        # Under the lease, clearing sees either this hold or none of the run's drafts.
        with output.lease():
            swaps_of(output).recover()
            if pipeline.contents and output.erasing.exists():
                from nearkin.runs.erasure import complete_erasure

                complete_erasure(output, pipeline.contents)
            # An erasure since the first look found no plan to delete.
            plan.refuse_if_erased()
            plan._save()
            # Now as well as after the publish, which a run that fails every night never reaches.
            clear_old_work(output, settings.keep_work_hours)
        return plan

    @classmethod
    def load(cls, pipeline: Pipeline, output: str, run_id: str, locate: Locate) -> Self:
        """Reads the plan that another process saved, such as an earlier task of the DAG."""
        place = Output(locate(output))
        file = place.plans / f"{run_id}.json"
        try:
            return cls._of(pipeline, place, run_id, json.loads(file.read_bytes()), locate)
        except FileNotFoundError:
            raise InputError(
                f"This run's work has been cleared from {place}, by age or by an erasure. Run it again from its start."
            ) from None
        except DAMAGE:
            raise InputError(f"This run's plan, {file}, is damaged. Run it again from its start.") from None

    @classmethod
    def _of(cls, pipeline: Pipeline, place: Output, run_id: str, saved: dict[str, Any], locate: Locate) -> Self:
        if saved["code_version"] != code_version():
            raise InputError("Nearkin's code has changed since this run was planned. Run it again from its start.")
        settings = pipeline.settings.parse(saved["settings"])
        files = {
            name: [
                InputFile(locate(path), size, version, day, settings.notation) for path, size, version, day in listed
            ]
            for name, listed in saved["files"].items()
        }
        return cls(
            id=run_id,
            pipeline=pipeline,
            settings=settings,
            budget=Budget(**saved["budget"]),
            output=place,
            files=files,
            locate=locate,
            **{name: saved[name] for name in _SAVED_AS_THEY_ARE},
        )

    @property
    def day(self) -> str | None:
        return self.settings.day.isoformat() if self.settings.day else None

    def depends_on_day(self) -> bool:
        """Whether another day would read other rows."""
        has_times = self.pipeline.has_times
        return self.follows_day or (has_times is not None and has_times(self.settings, self.files))

    def hold(self) -> None:
        """Keeps the run's work from being cleared. Each task renews the hold, also one that is run again later."""
        self.file.touch()
        self._release_mark.remove()

    def release(self) -> None:
        """Ends the run's hold on its work, which may then be cleared by age."""
        # On a full disk the hold lapses by age instead.
        with suppress(OSError):
            self._release_mark.write_bytes(b"")

    def refuse_if_erased(self) -> None:
        """Raises if users were erased since the plan was made."""
        if self._overtaken_by_erasure():
            raise InputError(_OVERTAKEN)

    @contextmanager
    def unless_erased(self) -> Iterator[None]:
        """If the block fails and users were erased meanwhile, deletes the run's work and names that as the cause.

        Enter it without the lease, which it takes.
        """
        try:
            yield
        except Exception as error:
            if self._overtaken_by_erasure():
                self.release()
                with self.output.lease():
                    clear_old_work(self.output, 0)
                raise InputError(_OVERTAKEN) from error
            raise

    def _overtaken_by_erasure(self) -> bool:
        entries = {path: self.locate(path).stat() for path in self.erasures}
        return self.erasures != {path: entry.version if entry else None for path, entry in entries.items()}

    @property
    def file(self) -> Location:
        return self.output.plans / f"{self.id}.json"

    @property
    def _release_mark(self) -> Location:
        return self.output.plans / f"{self.id}{RELEASED}"

    def _save(self) -> None:
        saved = {
            "code_version": code_version(),
            "settings": self.settings.model_dump(mode="json"),
            "budget": asdict(self.budget),
            "files": {name: [_describe(file) for file in files] for name, files in self.files.items()},
            **{name: getattr(self, name) for name in _SAVED_AS_THEY_ARE},
        }
        self.file.write_bytes(json.dumps(saved).encode())


def _describe(file: InputFile) -> tuple[str, int, str, str | None]:
    return str(file.location), file.size, file.version, file.day


def _fingerprints(
    pipeline: Pipeline, settings: JobSettings, budget: Budget, files: dict[str, list[InputFile]], run_id: str
) -> dict[str, str]:
    """Each stage's fingerprint, by name: a digest of its settings, its files and the stages before it."""
    values = settings.model_dump(mode="json")
    values |= {name: [(*_describe(file), file.notation) for file in listed] for name, listed in files.items()}
    values |= {name: (values[name], digest_of(packages_of(values[name]))) for name in settings.marked(Code)}
    # The budget changes no row, but it decides how work is cut into files, and a stage's files must match its inputs'.
    layout = settings.engine, asdict(budget)
    found: dict[str, str] = {}
    for stage in pipeline.in_order():
        if stage.idle and stage.idle(settings):
            found[stage.name] = found[stage.sources[stage.needs[0]]]
            continue
        found[stage.name] = fingerprint(
            stage.name,
            layout,
            {name: values[name] for name in stage.settings},
            [found[need] for need in stage.sources.values()],
            # A table can be moved to only one day's folder.
            settings.day if stage.tables else None,
            run_id if stage.volatile and stage.volatile(settings) else None,
        )
    return found
