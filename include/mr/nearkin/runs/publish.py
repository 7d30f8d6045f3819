"""The last step of a run: its tables become the result, all at once."""

from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pyarrow.parquet as pq

from nearkin import __version__
from nearkin.contract.contents import RECENT_DAYS, Contents, RecentDays
from nearkin.contract.inputs import InputFile
from nearkin.contract.work import Work
from nearkin.errors import InputError, RefusalError
from nearkin.results.changes import changes
from nearkin.results.kept import Kept
from nearkin.results.manifest import Manifest, StageManifest, TableManifest
from nearkin.results.result import Result
from nearkin.runs.guards import apply_guards, earlier_results
from nearkin.runs.plan import Plan
from nearkin.runs.retention import clear_old_results, clear_old_work, future_days, withdraw_future_days
from nearkin.runs.swap import swaps_of
from nearkin.runs.work import find_table, whole_work
from nearkin.storage import Location


class SupersededError(InputError):
    """A run that was asked for later has already published this day."""


def publish(
    plan: Plan, reused: Collection[str], *, requested: datetime | None = None, scheduled: bool = False
) -> Manifest:
    """Checks the run's work and its guards, makes its tables the result, and returns that result's manifest.

    ``reused`` names the stages that this run didn't have to compute. A ``scheduled`` run has all the guards.
    Given the time at which the run was ``requested``, it gives way to the result of a later request.
    """
    output, settings, swaps = plan.output, plan.settings, swaps_of(plan.output)
    with plan.unless_erased(), output.lease():
        plan.refuse_if_erased()
        swaps.recover()
        works = output.folder.each(lambda stage: _finished_work(plan, stage.name), plan.pipeline.stages)
        folders = {name: _table_folder(plan, work, name) for work in works for name in work.manifest.tables}
        manifest = _manifest(plan, works, folders, reused, requested)
        old = Manifest.read(output.manifest(plan.day))
        if old and requested:
            _give_way_to_later_request(plan, old, requested)
        output.check_dating(plan.day)
        swaps.refuse_foreign_files(manifest)
        if contents := plan.pipeline.contents:
            last = next(earlier_results(output, plan.day), None)
            manifest = replace(manifest, changes=_changes(contents, Result(output, manifest, folders), last))
            inputs = [RecentDays.of(work.facts[RECENT_DAYS]) for work in works if RECENT_DAYS in work.facts]
            manifest = apply_guards(plan, contents, Result(output, manifest, folders), last, inputs, scheduled)
        for name, key in manifest.keys.items():
            swaps.offer(key, folders[name])
        swaps.swap_in(manifest, _kept_after(plan, manifest, old))
        plan.release()
        withdraw_future_days(output)
        clear_old_results(output, settings.keep_results_days, plan.day, settings.timezone)
        clear_old_work(output, settings.keep_work_hours)
    return manifest


def _give_way_to_later_request(plan: Plan, old: Manifest, requested: datetime) -> None:
    """Raises ``SupersededError`` if the published result was asked for after this run was."""
    theirs = datetime.fromisoformat(old.requested or old.published)
    if theirs > requested:
        plan.release()
        mine, later = (moment.astimezone(UTC).isoformat(timespec="seconds") for moment in (requested, theirs))
        raise SupersededError(
            f"This run was asked for at {mine}. A later request, of {later}, made {old.title}, so that one stays."
        )


def _changes(contents: Contents, result: Result, before: Manifest | None) -> dict[str, Any] | None:
    # A run that is only repeated, as by a retry, is still the same result.
    if before and before.changes and before.keys == result.manifest.keys:
        return before.changes
    return changes(contents, result, Result(result.output, before) if before else None)


def _kept_after(plan: Plan, manifest: Manifest, old: Manifest | None) -> Kept:
    """The results to keep for rollbacks once ``manifest`` has replaced ``old``."""
    kept = Kept.read(plan.output).with_replaced(old)
    # A result with the same tables isn't kept: it would push another out, and a rollback to it would change nothing.
    replaced = [other for other in kept.replaced if other.keys != manifest.keys]
    is_newest = all(day <= (plan.day or "") for day in {*plan.output.days()} - {*future_days(plan.output)})
    return Kept(
        replaced=tuple(replaced[::-1][: plan.settings.keep_replaced][::-1]),
        withdrawn=tuple(one for one in kept.withdrawn if not is_newest and one.day != plan.day),
        withdrawals=tuple(one for one in kept.withdrawals if one.day != plan.day),
    )


def _finished_work(plan: Plan, stage: str) -> Work:
    """A stage's work. Raises if it is missing or damaged, or if the stage vetoed the result."""
    work = whole_work(plan.output, stage, plan.fingerprints[stage], plan.day)
    if work is None:
        raise InputError(f"The work of {stage} is missing or damaged, so nothing was published. Run it again.")
    if veto := work.facts.get("veto"):
        raise RefusalError(f"{veto} Nothing was published.")
    return work


def _table_folder(plan: Plan, work: Work, name: str) -> Location:
    folder = find_table(plan.output, work, name, plan.day)
    assert folder is not None
    return folder


def _manifest(
    plan: Plan, works: list[Work], folders: dict[str, Location], reused: Collection[str], requested: datetime | None
) -> Manifest:
    now, first_day = datetime.now(UTC), str(plan.settings.first_day or "")
    inputs, before_window = {}, {}
    for name, listed in plan.files.items():
        files = [file for file in listed if str(file.location) not in plan.erasures]
        inputs[name] = [
            {"path": str(file.location), "size": file.size, "day": file.day}
            for file in files
            if not file.day or file.day >= first_day
        ]
        if early := [file for file in files if file.day and file.day < first_day]:
            before_window[name] = _summed_up(early)
    return Manifest(
        kind=plan.pipeline.kind,
        day=plan.day,
        published=now.isoformat(timespec="seconds"),
        requested=(requested or now).isoformat(),
        nearkin_version=__version__,
        settings=plan.settings.model_dump(mode="json"),
        inputs=inputs,
        inputs_before_window=before_window,
        absent_days=plan.absent_days,
        tables={name: _table(work, name, folders[name]) for work in works for name in work.manifest.tables},
        stages={
            work.manifest.task: StageManifest(
                fingerprint=work.manifest.fingerprint,
                reused=work.manifest.task in reused,
                seconds=work.manifest.seconds,
                counters=work.counters,
                engine_counters=work.manifest.engine_counters,
                messages=work.manifest.messages,
                reported=work.facts.get("report", {}),
            )
            for work in works
        },
    )


def _summed_up(files: list[InputFile]) -> dict[str, Any]:
    size = sum(file.size for file in files)
    return {"files": len(files), "size": size, "first_day": files[0].day, "last_day": files[-1].day}


def _table(work: Work, name: str, folder: Location) -> TableManifest:
    parts = work.manifest.table_parts(name)
    columns = {}
    if first := next((part for part in parts if part.endswith(".parquet")), None):
        with (folder / first).open() as file:
            columns = {column.name: str(column.type) for column in pq.ParquetFile(file).schema_arrow}
    checksums = {} if columns else {part: work.manifest.checksums[f"{name}/{part}"] for part in parts}
    return TableManifest(work.manifest.task, work.manifest.fingerprint, columns, parts, checksums)
