"""What is shipped to the nodes: the code, the launcher and the job itself."""

import hashlib
import io
import pickle
import re
import shlex
import sys
import zipfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from nearkin.contract.job import Job
from nearkin.engines.hadoop.scratch import Scratch
from nearkin.errors import InputError
from nearkin.packages import package_files
from nearkin.storage import Location
from nearkin.storage.local import LocalLocation

# Their names in a container's folder.
CODE = "code.zip"
ORDER = "order.pickle"
ENVIRONMENT = "environment"


@dataclass(frozen=True)
class Order:
    """All that a container needs besides its splits."""

    job: Job[Any]
    fingerprint: str
    scratch: Scratch
    plan: Location | None = None
    """As in the driver's ``Destination``."""


def side_input_name(position: int) -> str:
    return f"side-input-{position}"


def code_zip(job: Job[Any]) -> bytes:
    """This package, those that the job names, and the job's module. The same code gives the same bytes."""
    job_module = type(job).__module__
    sources = {name: path for package in ("nearkin", *job.packages) for name, path in package_files(package).items()}
    sources[f"{job_module.replace('.', '/')}.py"] = Path(str(sys.modules[job_module].__file__))
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, path in sorted(sources.items()):
            writer.writestr(zipfile.ZipInfo(name), path.read_bytes())
    return archive.getvalue()


def launcher(python: str, code: bytes, scratch: Scratch) -> bytes:
    variables = {
        "python": python,
        "code_version": hashlib.sha256(code).hexdigest()[:16],
        "failures": re.sub(r"[][{}*?\\]", r"\\\g<0>", str(scratch.failures_folder)),
    }
    header = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
    return header.encode() + files(__package__).joinpath("launcher.sh").read_bytes()


def pickled_for_nodes(value: object) -> bytes:
    data = io.BytesIO()
    _Pickler(data).dump(value)
    return data.getvalue()


def files_named_by(value: object) -> set[Location]:
    pickler = _Pickler(io.BytesIO())
    pickler.dump(value)
    return pickler.named


class _Pickler(pickle.Pickler):
    """Notes each file that it meets, and refuses one that the nodes can't read."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.named: set[Location] = set()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, LocalLocation):
            raise InputError(
                f"The hadoop engine can't read {value}, which is on this machine only. "
                "Copy it to HDFS and give its hdfs:// URL, or use the local engine."
            )
        if isinstance(value, Location):
            self.named.add(value)
        return NotImplemented
