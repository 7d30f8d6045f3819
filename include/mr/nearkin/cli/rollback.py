"""``nearkin rollback``."""

from datetime import datetime
from typing import Annotated

import typer

from nearkin.cli.options import ConfigOption, ResultArgument, ResultPipelineOption, load_config, result_folder
from nearkin.cli.terminal import listed, tell


def rollback(
    folder: ResultArgument = None,
    day: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="DAY", help="The day to withdraw. By default the newest."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Publish again what the last rollback withdrew.")] = False,
    config: ConfigOption = None,
    pipeline: ResultPipelineOption = None,
) -> None:
    """Withdraw the newest result, or one day's, so that the one before it counts again."""
    from nearkin.app.outputs import contents_of, exports_of
    from nearkin.results.current import current_manifest
    from nearkin.results.output import Output
    from nearkin.runs.rollback import roll_back, undo_rollback

    site = load_config(config, pipeline)
    output = Output(result_folder(folder, site, pipeline))
    chosen = day.date().isoformat() if day else None
    if undo:
        tell(f"Brought back {undo_rollback(output, contents_of(output), chosen).title}.")
    else:
        withdrawn, restored = roll_back(output, contents_of(output), chosen)
        newest = current_manifest(output)
        if str(newest.day) <= str(withdrawn.day):
            now = f"The newest is now {newest.title}."
        else:
            now = (
                f"That day now has {restored.title if restored else 'no result'}, and the newest is still {newest.day}."
            )
        tell(f"Withdrew {withdrawn.title}. {now} To bring it back, add --undo.")
    if exports := exports_of([output], site, pipeline):
        tell(listed("Exports are as they were. Run nearkin export for those that should follow:", exports))
