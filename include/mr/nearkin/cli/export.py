"""``nearkin export``."""

from typing import Annotated

import typer

from nearkin.app.exports import JAVA_PACKAGE
from nearkin.app.exports import export as export_result
from nearkin.cli.options import ConfigOption, ResultArgument, ResultPipelineOption, load_config, result_folder
from nearkin.cli.show import DayOption
from nearkin.cli.terminal import tell
from nearkin.ingest.settings import is_database_url


def export(
    folder: ResultArgument = None,
    *,
    to: Annotated[
        str, typer.Option(metavar="TARGET", help="A file, or the URL of a database (SQLAlchemy's) or of Redis.")
    ],
    day: DayOption = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the result's tables. By default the main one.")
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="csv, jsonl, mahout, preparevectors or caldistance. By default by the file's name."
        ),
    ] = None,
    into: Annotated[
        str | None,
        typer.Option(
            metavar="TABLE",
            help="The database's table, or the keys' prefix in Redis. By default the result's table's name.",
        ),
    ] = None,
    java_package: Annotated[
        str, typer.Option(metavar="NAME", help="The Java package of a SequenceFile's value class.")
    ] = JAVA_PACKAGE,
    force: Annotated[bool, typer.Option("--force", help="Export a table with no rows over one that has some.")] = False,
    config: ConfigOption = None,
    pipeline: ResultPipelineOption = None,
) -> None:
    """Copy a result to a file, a database's table or Redis, replacing what is there."""
    from nearkin.results.result import Result

    site = load_config(config, pipeline)
    result = Result.open(result_folder(folder, site, pipeline), day.date().isoformat() if day else None)
    target = to if is_database_url(to) else site.locate(to)
    done = export_result(result, target, table=table, form=format, into=into, java_package=java_package, force=force)
    tell(done)
