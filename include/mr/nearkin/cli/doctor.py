"""The verbs that get a cluster ready."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated
from uuid import uuid4

import typer

from nearkin.app.config import Config
from nearkin.cli.options import ConfigOption, load_config
from nearkin.errors import InputError, NearkinError
from nearkin.extras import needing
from nearkin.storage import Location
from nearkin.units import format_bytes

_NUMBERS = bytes(range(101))


def doctor(
    root: Annotated[
        str | None, typer.Argument(help="An hdfs:// folder to test in. By default the configuration's root.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Check a Hadoop cluster with a tiny job, and name what is missing."""
    loaded = load_config(config, None)
    root = root or loaded.root
    if not root.startswith("hdfs://"):
        raise InputError("Give an hdfs:// folder to test in, or a --config whose root is one.")

    with _check("Packages here") as found, needing("The hadoop engine", "hadoop"):
        import pydoop.mapreduce.pipes  # noqa: F401

        from nearkin.engines.hadoop import probe
        from nearkin.engines.hadoop.client import Client, secret_names

        found.append(f"{_listed(probe.versions())}; Pydoop's jar needs Java {probe.java_of_pydoop()}")
    with _check("Hadoop's client") as found:
        client = Client(loaded.hadoop)
        found.append(client.version())
        if secrets := secret_names(loaded.hadoop.properties):
            found.append(f"These look like secrets, so no container gets their values: {', '.join(secrets)}")
    folder = loaded.locate(root) / f".doctor-{uuid4().hex}"
    with _check("HDFS") as found:
        (folder / "numbers").write_bytes(_NUMBERS)
        found.append(f"{folder.parent} is writable")
    try:
        with _check("YARN") as found:
            running = len(client.unfinished_jobs("nearkin"))
            found.append(f"a retry can find what a dead worker left; {running} of Nearkin's jobs are running")
        with _check("A job on YARN") as found:
            found += _run_probe(loaded, folder)
    finally:
        folder.remove()


def _run_probe(config: Config, folder: Location) -> list[str]:
    from nearkin.cli.terminal import TerminalWatcher
    from nearkin.contract.settings import JobSettings
    from nearkin.contract.work import Destination
    from nearkin.engines import budget_for, open_engine
    from nearkin.engines.hadoop.probe import Probe, versions

    settings = JobSettings.parse({"output": str(folder), "engine": "hadoop"})
    budget = budget_for(settings, config.hadoop)
    engine = open_engine(
        settings, budget, config.hadoop.model_copy(update={"always_containers": True}), "nearkin doctor"
    )
    progress = TerminalWatcher().started("The job")
    probe = Probe(folder / "numbers", budget.task_bytes)
    (node,) = engine.run(probe, Destination(folder / "work", "probe"), progress).mapped
    if (total := int((folder / "work" / "total").read_bytes())) != sum(_NUMBERS):
        raise NearkinError(f"The job added up to {total}, not {sum(_NUMBERS)}.")
    findings = [f"ran on {node['node']}, with the packages in {node['packages']}"]
    if different := dict(node["versions"].items() - versions().items()):
        findings.append(f"That node has other versions, which may not read a job from here: {_listed(different)}")
    return findings


def pack(
    archive: Annotated[str, typer.Argument(help="The file to write: a path or hdfs:// URL ending in .tar or .tar.gz.")],
    config: ConfigOption = None,
) -> None:
    """Pack this Python and its packages for Hadoop nodes that have none."""
    if not archive.endswith((".tar", ".tar.gz", ".tgz")):
        raise InputError(f"YARN unpacks an archive by its name, so {archive} must end in .tar or .tar.gz.")
    target = load_config(config, None).locate(archive)
    if target.exists():
        raise InputError(f"{target} exists, and running jobs may depend on it. Give the new archive a new name.")
    with needing("Packing", "hadoop"):
        from nearkin.engines.hadoop import pack as packing

    packing.pack(target)
    size = format_bytes(entry.size if (entry := target.stat()) else 0)
    typer.echo(f"Wrote {target} ({size}). Set archive under [hadoop] to its hdfs:// URL.", err=True)


@contextmanager
def _check(title: str) -> Iterator[list[str]]:
    """Prints the findings, or marks the check as failed ahead of the error that says why."""
    findings: list[str] = []
    try:
        yield findings
    except Exception:
        typer.echo(f"FAILED  {title}")
        raise
    typer.echo(f"ok      {title}: " + "\n        ".join(findings))


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in sorted(versions.items()))
