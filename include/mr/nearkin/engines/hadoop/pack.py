"""Packs this Python and the packages that tasks import as an archive that runs from any folder."""

import gzip
import io
import re
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from importlib.metadata import Distribution, distribution
from importlib.util import cache_from_source
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from pydoop import sercore

from nearkin.storage import Location

# The C library belongs with the node's own loader.
_C_LIBRARY = re.compile(r"lib(c|dl|m|pthread|resolv|rt|util)\.so")
# YARN sets the mode of each file that it unpacks, which may cost a process each. So the archive has few files.
_NOT_FOR_TASKS = {"site-packages", "dist-packages", "ensurepip", "idlelib", "lib2to3", "test", "tkinter", "turtledemo"}
_FOR_THE_DRIVER = {"matplotlib", "rich", "sqlalchemy", "typer"}
_FOR_BUILDING = {".a", ".c", ".cc", ".h", ".pxd", ".pxi", ".pyi", ".pyx"}
_STANDARD = Path(sysconfig.get_path("stdlib"))

_START = b"""#!/bin/sh
home=$(cd "$(dirname "$0")/.." && pwd)
export PYTHONHOME="$home" PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$home/packages"
export LD_LIBRARY_PATH="$home/libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$home/bin/interpreter" -S "$@"
"""


def pack(archive: Location) -> None:
    with (
        archive.writing() as file,
        nullcontext(file) if archive.name.endswith(".tar") else gzip.open(file, "wb", compresslevel=3) as stream,
        tarfile.open(fileobj=stream, mode="w", dereference=True) as tar,
    ):
        zipped = f"{sys.platlibdir}/{_STANDARD.name.replace('.', '')}.zip"
        for name, data in (("bin/python", _START), (zipped, _standard_modules())):
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755
            tar.addfile(member, io.BytesIO(data))
        for name, path in dict(_contents()).items():
            tar.add(path, name)


def _standard_modules() -> bytes:
    """Those that are written in Python, as bytecode in the zip that an interpreter looks for."""
    data = io.BytesIO()
    with zipfile.PyZipFile(data, "w") as writer:
        for entry in sorted(_STANDARD.iterdir()):
            if entry.name not in _NOT_FOR_TASKS and (entry.suffix == ".py" or (entry / "__init__.py").exists()):
                writer.writepy(str(entry))
    return data.getvalue()


def _contents() -> Iterator[tuple[str, Path]]:
    interpreter = Path(sysconfig.get_config_var("BINDIR"), f"python{sysconfig.get_config_var('LDVERSION')}")
    extensions = sorted(_STANDARD.glob("lib-dynload/*.so"))
    yield "bin/interpreter", interpreter
    for extension in extensions:
        yield f"{sys.platlibdir}/{_STANDARD.name}/lib-dynload/{extension.name}", extension
    # Most wheels bring their own libraries. The interpreter, Pydoop and LightGBM use this machine's.
    lightgbm = Path(str(distribution("lightgbm").locate_file("lightgbm/lib")))
    programs = [interpreter, Path(sercore.__file__), *extensions, *lightgbm.glob("*.so")]
    for library in _libraries(programs):
        yield f"libraries/{library.name}", library
    # Nearkin itself travels with each job, and Pydoop's one requirement is only for its build.
    for package in [
        *_required_by("nearkin"),
        *_required_by("hdfs-native"),
        *map(distribution, ("hdfs-native", "pydoop")),
    ]:
        for file in filter(_may_run, package.files or ()):
            names = [str(file), cache_from_source(file)] if file.suffix == ".py" else [str(file)]
            for name in names:
                if (path := Path(str(package.locate_file(name)))).exists():
                    yield f"packages/{name}", path


def _may_run(file: PurePosixPath) -> bool:
    # Some releases of numpy import a private module from among their tests.
    is_test = "tests" in file.parts and not file.name.startswith("_")
    return not (is_test or file.suffix in _FOR_BUILDING or ".." in file.parts)


def _required_by(name: str) -> Iterator[Distribution]:
    for requirement in map(Requirement, distribution(name).requires or ()):
        applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        if applies and requirement.name.lower() not in _FOR_THE_DRIVER:
            yield distribution(requirement.name)
            yield from _required_by(requirement.name)


def _libraries(programs: Iterable[Path]) -> list[Path]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    found = {Path(path) for path in re.findall(r"=> (/.+) \(0x", listing)}
    return sorted(path for path in found if not _C_LIBRARY.match(path.name))
