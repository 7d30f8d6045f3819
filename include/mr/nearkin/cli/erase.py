"""``nearkin erase``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from nearkin.cli.options import ConfigOption, ResultArgument, ResultPipelineOption, load_config, result_folder
from nearkin.cli.terminal import listed, tell
from nearkin.errors import InputError
from nearkin.units import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from nearkin.results.output import Output
    from nearkin.runs.erasure import Erased
    from nearkin.storage import Location

_MOST_NAMED = 50


def erase(
    folder: ResultArgument = None,
    *,
    users: Annotated[str, typer.Option(metavar="FILE", help="The ids to erase, one a line.", show_default=False)],
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of that file.")] = "utf-8",
    config: ConfigOption = None,
    pipeline: ResultPipelineOption = None,
) -> None:
    """Remove people from every result and all work of an output, and from its later runs. It can't be undone."""
    from nearkin.app.outputs import contents_of, copies_of, experiments_around, experiments_of, exports_of, pipeline_of
    from nearkin.results.export_log import COPIED_INTO
    from nearkin.results.output import Output
    from nearkin.runs import erasure

    site = load_config(config, pipeline)
    outputs = [Output(result_folder(folder, site, pipeline))]
    ids = _read_ids(site.locate(users), encoding)
    pipeline = pipeline or pipeline_of(outputs[0], site)
    possible_experiments: list[Output] = []
    if pipeline is not None:
        own = Output(result_folder(None, site, pipeline))
        if own.kind() is None:
            # So that its first run leaves them out.
            own.claim(site.entry(pipeline).kind, None, [])
        outputs = list(dict.fromkeys([own, *outputs, *experiments_of(site, pipeline)]))
    else:
        outputs[0].require_own()
        experiments, possible_experiments = experiments_around(outputs[0], site)
        outputs += experiments
    outputs = list(dict.fromkeys([*outputs, *copies_of(outputs, site)]))
    found: set[str] = set()
    for output, contents in [(output, contents_of(output)) for output in outputs]:
        erased = erasure.erase(output, contents, ids)
        found |= erased.users
        tell(listed(f"{output}:", _removed(erased)))
    tell(f"Found {len(found):,} of the {counted(len(ids), 'id')} in results. Later runs leave all of them out.")
    missed = [key for key in ids.to_pylist() if key not in found]
    if missed:
        more = [f"and {len(missed) - _MOST_NAMED:,} more"] if len(missed) > _MOST_NAMED else []
        tell(listed("These were in no result:", [*map(repr, missed[:_MOST_NAMED]), *more]))
    if possible_experiments:
        heading = "These experiments were not erased. If they are this output's, give --config and --pipeline:"
        tell(listed(heading, list(map(str, possible_experiments))))
    reached = {f"{COPIED_INTO}{output}" for output in outputs}
    if exports := [target for target in exports_of(outputs, site, pipeline) if target not in reached]:
        tell(listed("These exports are out of reach. Export to them again, or delete them:", exports))
    tell("The input, logs and any other copies are unchanged.")
    if missed:
        _refuse_near_matches(outputs, missed)


def _refuse_near_matches(outputs: list[Output], missed: list[str]) -> None:
    """Fail if an id that matched nobody is like a user's, since the person who was meant is probably still there."""
    from nearkin.app.outputs import contents_of
    from nearkin.formats.matching import text_array
    from nearkin.results.user_ids import near_matches

    pairs = {pair for output in outputs for pair in near_matches(output, contents_of(output), text_array(missed))}
    if pairs:
        heading = "These users remain, though their ids are like ones that you gave. If you meant them, erase them too:"
        raise InputError(listed(heading, [f"{user!r}, like {given!r}" for given, user in sorted(pairs)]))


def _read_ids(file: Location, encoding: str) -> pa.Array:
    from nearkin.contract.inputs import InputFile
    from nearkin.contract.settings import JobSettings
    from nearkin.formats.columns.id_list import IdList
    from nearkin.formats.matching import keys_of

    notation = JobSettings.parse({"output": str(file), "encoding": encoding}).notation
    entry = file.stat()
    if entry is None or entry.is_folder:
        state = "is a folder" if entry else "doesn't exist"
        raise InputError(f"{file} {state}. Give --users a file of ids, one a line.")
    ids = keys_of(IdList([InputFile(file, entry.size, entry.version, None, notation)]).ids).unique()
    if not len(ids):
        raise InputError(f"{file} has no ids, so nothing was erased. Give a file, not a pipe, with one id a line.")
    return ids


def _removed(erased: Erased) -> list[str]:
    said = [f"removed {counted(rows, 'row')} of {table}" for table, rows in erased.rows.items()]
    said += [f"removed {table}" for table in erased.removed_tables]
    results = counted(erased.published_results, "published result")
    return [*said, f"changed {results}, and {erased.kept_results:,} kept for rollback", "cleared all work"]
