"""Withdraws a result, and brings a withdrawn one back."""

from dataclasses import replace
from datetime import datetime

from nearkin.contract.contents import Contents
from nearkin.errors import InputError, NearkinError
from nearkin.results.current import current_manifest
from nearkin.results.kept import Kept, Withdrawal
from nearkin.results.manifest import Manifest
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.runs.erasure import complete_erasure
from nearkin.runs.guards import earlier_results
from nearkin.runs.swap import swaps_of


def roll_back(output: Output, contents: Contents, day: str | None = None) -> tuple[Manifest, Manifest | None]:
    """Withdraws the result of that day, or else the newest.

    Returns it, and the result that it had replaced and that is now back. If there is none, its day has no result.
    """
    with output.lease():
        kept = _kept_once_recovered(output, contents)
        gone = current_manifest(output, day)
        if day is None:
            _refuse_doubt(output, gone)
        kept = replace(kept, withdrawn=(*kept.withdrawn, gone), withdrawals=(*kept.withdrawals, Withdrawal.of(gone)))
        if replaced := [manifest for manifest in kept.replaced if manifest.day == gone.day]:
            others = tuple(manifest for manifest in kept.replaced if manifest is not replaced[-1])
            _restore(output, replaced[-1], replace(kept, replaced=others))
            return gone, replaced[-1]
        if not (days := [other for other in output.days() if other != gone.day]):
            raise InputError(
                f"{output} has no result before {gone.title}, which therefore stays. Earlier ones are kept as far "
                "as --keep-replaced and --keep-results-days allow."
            )
        if days[-1] < str(gone.day):
            _check_whole(output, current_manifest(output, days[-1]))
        swaps_of(output).swap_out(gone, kept)
        return gone, None


def undo_rollback(output: Output, contents: Contents, day: str | None = None) -> Manifest:
    """Publishes again the last result to be withdrawn, of that day or of any, and returns it."""
    with output.lease():
        kept = _kept_once_recovered(output, contents)
        if not (back := next((one for one in reversed(kept.withdrawn) if day in (None, one.day)), None)):
            raise InputError(
                f"{output} has no rollback{f' of {day}' if day else ''} to undo. A withdrawn result is kept until the "
                "next is published."
            )
        withdrawn = tuple(one for one in kept.withdrawn if one is not back)
        # The day's last mark goes. It can't be found by its digest, since an erasure changes the result's.
        marks = [mark for mark in kept.withdrawals if mark.day == back.day][:-1]
        withdrawals = (*(mark for mark in kept.withdrawals if mark.day != back.day), *marks)
        kept = replace(kept, withdrawn=withdrawn, withdrawals=withdrawals)
        _restore(output, back, kept.with_replaced(Manifest.read(output.manifest(back.day))))
        return back


def _refuse_doubt(output: Output, newest: Manifest) -> None:
    """Raises if an older day was published after the newest, since either may be the one that is meant."""

    def when(manifest: Manifest) -> list[datetime]:
        return [datetime.fromisoformat(time) for time in (manifest.published, manifest.requested or manifest.published)]

    last = max([newest, *earlier_results(output, newest.day)], key=when)
    if last.day != newest.day:
        raise InputError(
            f"The newest day is {newest.day}, but {last.title} came after it, so nothing was withdrawn. "
            f"Say which should go: --day {last.day} or --day {newest.day}."
        )


def _kept_once_recovered(output: Output, contents: Contents) -> Kept:
    """Finishes any swap or erasure that was cut off, and returns the kept results."""
    swaps_of(output).recover()
    # An erasure that was cut off may have left its users in a kept result, which must not come back.
    complete_erasure(output, contents)
    return Kept.read(output)


def _restore(output: Output, manifest: Manifest, kept: Kept) -> None:
    _check_whole(output, manifest)
    swaps = swaps_of(output)
    swaps.refuse_foreign_files(manifest)
    swaps.swap_in(manifest, kept)


def _check_whole(output: Output, manifest: Manifest) -> None:
    try:
        for table in manifest.tables:
            Result(output, manifest).parts(table)
    except NearkinError as error:
        raise InputError(f"Nothing was changed, because {manifest.title} isn't whole.") from error
