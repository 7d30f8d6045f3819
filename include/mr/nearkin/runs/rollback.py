"""Withdraws the newest result, and brings a withdrawn one back."""

from dataclasses import replace

from nearkin.contract.contents import Contents
from nearkin.errors import InputError, NearkinError
from nearkin.results.current import current_manifest
from nearkin.results.kept import Kept
from nearkin.results.manifest import Manifest
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.runs.erasure import complete_erasure
from nearkin.runs.swap import swaps_of


def roll_back(output: Output, contents: Contents) -> tuple[Manifest, Manifest]:
    """The result that was withdrawn, and the newest after that: the one it had replaced, or else the day before."""
    with output.lease():
        kept = _kept_once_recovered(output, contents)
        newest = current_manifest(output)
        kept = replace(kept, withdrawn=(*kept.withdrawn, newest))
        if replaced := [manifest for manifest in kept.replaced if manifest.day == newest.day]:
            others = tuple(manifest for manifest in kept.replaced if manifest is not replaced[-1])
            _restore(output, replaced[-1], replace(kept, replaced=others))
            return newest, replaced[-1]
        if not (days := output.days()[:-1]):
            raise InputError(
                f"{output} has no result before {newest.title}, which therefore stays. Earlier ones are kept as far "
                "as --keep-replaced and --keep-results-days allow."
            )
        before = current_manifest(output, days[-1])
        _check_whole(output, before)
        swaps_of(output).swap_out(newest, kept)
        return newest, before


def undo_rollback(output: Output, contents: Contents) -> Manifest:
    """The result that is published again."""
    with output.lease():
        kept = _kept_once_recovered(output, contents)
        if not kept.withdrawn:
            raise InputError(
                f"{output} has no rollback to undo. A withdrawn result is kept until the next is published."
            )
        *others, withdrawn = kept.withdrawn
        kept = replace(kept, withdrawn=tuple(others)).with_replaced(Manifest.read(output.manifest(withdrawn.day)))
        _restore(output, withdrawn, kept)
        return withdrawn


def _kept_once_recovered(output: Output, contents: Contents) -> Kept:
    swaps_of(output).recover()
    # Or a result with erased users in it could come back.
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
