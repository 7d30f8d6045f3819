"""What lies around an output: the pipeline that writes it, its experiments and its exports."""

from collections.abc import Iterator
from contextlib import suppress

from nearkin.app.config import Config
from nearkin.app.experiments import Experiments
from nearkin.app.pipelines import PIPELINES
from nearkin.contract.contents import Contents
from nearkin.errors import InputError
from nearkin.results.export_log import COPIED_INTO, logged_exports
from nearkin.results.output import Output
from nearkin.storage import Location


def contents_of(output: Output) -> Contents:
    pipeline = PIPELINES.get(output.require_own())
    if pipeline is None or pipeline.contents is None:
        raise InputError(f"Nothing in {output} says what kind of result it holds. Run its job again.")
    return pipeline.contents


def pipeline_of(output: Output, config: Config) -> str | None:
    """The name of the configuration's pipeline that writes this output, if one does."""
    folders = {name: config.locate(config.under_root(config.values(name)["output"])) for name in config.pipelines}
    return next((name for name, folder in folders.items() if folder.resolved() == output.folder.resolved()), None)


def experiments_around(output: Output, config: Config) -> tuple[list[Output], list[Output]]:
    """An output's experiments, found with no configuration: those that are surely its own, and those that may be.

    Any folder above it may be a root. There, ``experiments/NAME`` belongs to ``results/NAME`` if that is an output.
    If it isn't, the pipeline has an output of its own choosing, which may be this one.
    """
    own: list[Output] = []
    possible: list[Output] = []
    for root in _folders_above(output.folder.resolved()):
        site = config.model_copy(update={"root": str(root)})
        with suppress(PermissionError):
            for entry in (root / "experiments").entries():
                if not entry.is_folder or entry.is_hidden:
                    continue
                usual = Output((root / "results" / entry.name).resolved())
                if usual.folder == output.folder.resolved():
                    own += experiments_of(site, entry.name)
                elif usual.kind() is None:
                    possible += [one for one in experiments_of(site, entry.name) if one.kind() == output.kind()]
    return own, [one for one in possible if one.folder.resolved() != output.folder.resolved()]


def _folders_above(folder: Location) -> Iterator[Location]:
    while folder.parent != folder:
        folder = folder.parent
        yield folder


def experiments_of(config: Config, pipeline: str) -> list[Output]:
    """The outputs of a pipeline's experiments, the newest first."""
    experiments = Experiments(config, pipeline)
    outputs = (Output(experiments.output(name)) for name in experiments.names())
    return [output for output in outputs if output.kind() is not None]


def copies_of(outputs: list[Output], config: Config) -> list[Output]:
    """The other outputs that have copied their rows, as a split test does those of its arms."""
    targets = (target for output in outputs for target in logged_exports(output) if target.startswith(COPIED_INTO))
    found = (Output(config.locate(target.removeprefix(COPIED_INTO))) for target in targets)
    return [output for output in dict.fromkeys(found) if output.kind()]


def exports_of(outputs: list[Output], config: Config, pipeline: str | None) -> list[str]:
    """Where the outputs were exported to: the logged targets, and the pipeline's, which format 1 didn't log."""
    found = [target for output in outputs for target in logged_exports(output)]
    for export in config.entry(pipeline).exports if pipeline else ():
        table = f"the table {export.into}" if export.into else "its table"
        found.append(config.under_root(export.to) if export.to else f"{table} in the connection {export.connection}")
    return list(dict.fromkeys(found))
