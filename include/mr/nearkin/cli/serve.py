"""``nearkin serve``."""

import os
from pathlib import Path
from typing import Annotated

import typer

from nearkin.cli.options import ConfigOption, ResultArgument, ResultPipelineOption, load_config, result_folder
from nearkin.cli.process import tune_process
from nearkin.cli.terminal import tell
from nearkin.extras import needing


def serve(
    folder: ResultArgument = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65_535, metavar="N", help="The port. 0 takes any that is free.")
    ] = 8700,
    token_file: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            metavar="FILE",
            help="A file with the token that requests must carry. Or set NEARKIN_TOKEN.",
        ),
    ] = None,
    catalogue: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A catalogue to follow, for the run's rules and for requests' conditions."),
    ] = None,
    workers: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="Processes that answer, a core each. They share one model.")
    ] = 1,
    signal: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE:CLASS", help="A signal from outside that the model may import. May be repeated."),
    ] = None,
    config: ConfigOption = None,
    pipeline: ResultPipelineOption = None,
) -> None:
    """Answer over HTTP from the newest result, for users, visits, carts and items."""
    place = result_folder(folder, load_config(config, pipeline), pipeline)
    token = token_file.read_text("utf-8-sig", "replace").strip() if token_file else os.environ.get("NEARKIN_TOKEN")
    with needing("nearkin serve", "serve"):
        from nearkin.app.serving.web.server import Server
    Server(place, token, signal or (), catalogue, tell).run(host, port, workers, tune_process)
