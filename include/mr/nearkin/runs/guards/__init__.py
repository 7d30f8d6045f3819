"""Judges a result and its inputs against what is usual: refuses what would harm customers, and flags what is odd."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os.path import commonpath

from nearkin.contract.contents import DAYS_BACK, Contents, RecentDays
from nearkin.errors import RefusalError
from nearkin.results.changes import figures_of
from nearkin.results.kept import Kept, Withdrawal
from nearkin.results.manifest import Manifest
from nearkin.results.result import Result
from nearkin.runs.guards import days, sizes
from nearkin.runs.guards.continuity import Continuity, days_between, judge_column_types
from nearkin.runs.guards.findings import Finding, RefusedIn
from nearkin.runs.guards.nights import ROWS, Night, Recent, earlier_results
from nearkin.runs.plan import Plan
from nearkin.units import counted

__all__ = ["GuardError", "WithdrawnError", "apply_guards", "earlier_results"]

_HAS_ERASED = "erased"
_SWOLLEN_ROWS, _SWOLLEN_GROWTH = 1 / 4, 1.5


class GuardError(RefusalError):
    """A guard refused a result. The last one stays, and ``force`` would publish this one."""


class WithdrawnError(GuardError):
    """A rollback withdrew this very result."""


def apply_guards(
    plan: Plan, contents: Contents, result: Result, last: Manifest | None, inputs: Sequence[RecentDays], scheduled: bool
) -> Manifest:
    """Returns the result's manifest with its flags and measures, or raises ``GuardError``.

    ``last`` is the result that this one would replace or follow.
    """
    manifest, force, kept = result.manifest, plan.settings.force, Kept.read(plan.output)
    if Withdrawal.of(manifest) in kept.withdrawals and not force:
        raise WithdrawnError(
            "A rollback withdrew this very result, so it stays withdrawn. Mend the input and run again from the "
            "start, or give --force."
        )
    # A run that is only repeated, as by a retry, is still the same result.
    if last and last.nights and last.keys == manifest.keys:
        return replace(manifest, flags=last.flags, nights=last.nights)

    recent = Recent.before(plan.output, plan.day, plan.pipeline.settings, contents)
    continuity = Continuity(contents, result, last) if last else None
    tonight = _measured(plan, contents, manifest, inputs, recent)
    tonight.measures.update(continuity.measures if continuity else {})
    findings = [*judge_column_types(plan.output, manifest), *_judge_reuse(manifest, kept)]
    flagged = (flag for stage in manifest.stages.values() for flag in stage.reported.get("flags", ()))
    findings += [Finding(RefusedIn.NO_RUN, flag) for flag in flagged]
    if last and plan.pipeline.conflict and (conflict := plan.pipeline.conflict(manifest.settings, last.settings)):
        findings.append(Finding(RefusedIn.ALL_RUNS, conflict))
    for one in inputs:
        findings += days.judge_rows(one, str(plan.day), recent, plan.settings.guard_from)
    if last and continuity:
        findings += _judge_losses(plan, contents, manifest, last, recent)
        findings += _judge_against_usual(plan, tonight, recent, inputs, continuity, days_between(manifest, last))

    refusing = {RefusedIn.ALL_RUNS}
    if plan.day or scheduled:
        refusing |= {RefusedIn.REPEATED_RUNS, RefusedIn.NIGHTLY_RUNS}
    elif last and _places_read(plan, last) == _places_read(plan, manifest):
        refusing.add(RefusedIn.REPEATED_RUNS)
    if not force and any(finding.refused_in in refusing for finding in findings):
        raise _refusal(plan, findings, refusing)
    tonight = replace(tonight, overruled=any(finding.refused_in != RefusedIn.NO_RUN for finding in findings))
    flags = [_as_flag(finding, refusing) for finding in findings]
    return replace(manifest, flags=flags, nights=recent.followed_by(tonight))


def _measured(
    plan: Plan, contents: Contents, manifest: Manifest, inputs: Sequence[RecentDays], recent: Recent
) -> Night:
    """Tonight's counts, and the measures of each input's newest day."""
    tonight, swollen = Night.counted(plan.pipeline.settings, contents, manifest), False
    if plan.erasures[str(plan.output.erased)]:
        tonight.measures[_HAS_ERASED] = 1
    alike = recent.standards_for(tonight, plan.settings.guard_from).with_settings_of(tonight)
    has_grown = bool(tonight.window_days) and sizes.has_grown(tonight, alike, _SWOLLEN_GROWTH)
    for one in inputs:
        tonight.measures.update(days.measures_of(one))
        if excess := days.excess_rows(one, tonight.window_days):
            rows = tonight.measures.get(ROWS + one.source, sum(one.rows_by_age))
            swollen |= has_grown or excess > _SWOLLEN_ROWS * rows
    return replace(tonight, swollen=swollen)


def _judge_against_usual(
    plan: Plan, tonight: Night, recent: Recent, inputs: Sequence[RecentDays], continuity: Continuity, gap: int
) -> Iterator[Finding]:
    settings = plan.settings
    standards = recent.standards_for(tonight, settings.guard_from)
    alike = standards.with_settings_of(tonight)
    span = max((len(one.rows_by_age) for one in inputs), default=0)
    yield from sizes.judge_inputs(settings, tonight, standards, span if 0 < span <= DAYS_BACK else None)
    yield from sizes.judge_result(settings, tonight, alike)
    if not sizes.has_enough_users(settings, recent):
        return
    yield from continuity.judge(tonight, recent)
    for one in inputs:
        yield from days.judge_ids(one, str(plan.day), recent, gap)
    if not standards.nights:
        yield Finding(RefusedIn.NO_RUN, "No size was judged: days with far too many rows swelled every recent result.")
    elif not alike.nights:
        yield Finding(
            RefusedIn.NO_RUN, "No recent result has these settings, so only the input was judged, not the result."
        )
    if tonight.window_days and not 0 < span <= DAYS_BACK and not any(night.window_days for night in recent.nights):
        yield Finding(RefusedIn.NO_RUN, "The window's rows weren't judged: no recent result has a window.")


def _judge_losses(
    plan: Plan, contents: Contents, manifest: Manifest, last: Manifest, recent: Recent
) -> Iterator[Finding]:
    """Finds a result that has lost all its rows, and an output that has lost its list of erased users."""
    if not figures_of(contents, manifest).rows and (had := figures_of(contents, last).rows):
        named = f"that of {last.day}" if last.day else "the last one"
        yield Finding(RefusedIn.ALL_RUNS, f"This result has no rows, and {named} has {had:,}.")
    has_erased = last.erased_users or any(_HAS_ERASED in night.measures for night in recent.nights[:1])
    if has_erased and not plan.erasures[str(plan.output.erased)]:
        said = (
            f"Users were erased from this output, but {plan.output.erased} is gone, so they would be published again."
        )
        yield Finding(RefusedIn.ALL_RUNS, f"{said} Restore it, or erase them again.")


def _judge_reuse(manifest: Manifest, kept: Kept) -> Iterator[Finding]:
    """Flags a withdrawn day whose files this run still reads: a rollback doesn't stop the schedule."""
    files = [file for listed in manifest.inputs.values() for file in listed if file["day"]]
    for day, withdrawn in {one.day: one for one in kept.withdrawn if one.day and one.day != manifest.day}.items():
        theirs = [file for listed in withdrawn.inputs.values() for file in listed if file["day"] == day]
        if theirs and all(file in files for file in theirs):
            yield Finding(
                RefusedIn.NO_RUN, f"The result of {day} was withdrawn, but that day's files are unchanged in this one."
            )


def _places_read(plan: Plan, manifest: Manifest) -> dict[str, str]:
    """By path setting: the table, or the innermost path that holds its files. So ``in/`` and ``./in`` are ``in``."""
    places = {}
    for name, source in plan.pipeline.settings.sources().items():
        paths = [f"/{file['path']}" for file in manifest.inputs.get(name, ())]
        if source.days:
            places[name] = commonpath(paths) if paths else str(manifest.settings.get(source.table or ""))
    return places


def _as_flag(finding: Finding, refusing: set[RefusedIn]) -> str:
    if finding.refused_in == RefusedIn.NO_RUN:
        return finding.text
    if finding.refused_in in refusing:
        return f"{finding.text} It was published by force."
    return f"{finding.text} A run with a day or a schedule would be refused."


def _refusal(plan: Plan, findings: list[Finding], refusing: set[RefusedIn]) -> GuardError:
    said = [finding.text for finding in sorted(findings, key=lambda finding: finding.refused_in not in refusing)]
    if plan.absent_days:
        said.append(f"The window lacks {counted(len(plan.absent_days), 'day')} of input.")
    return GuardError(
        f"{' '.join(said)} Nothing was published, and the last result stays. Check the input, or give --force."
    )
