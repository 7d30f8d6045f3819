"""Finds the files of a package, Nearkin's or a user's, without importing it."""

import hashlib
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from nearkin.errors import InputError


def packages_of(names: Iterable[str]) -> list[str]:
    """The top-level packages of names such as ``shop.signals:Season``."""
    return sorted({name.partition(":")[0].partition(".")[0] for name in names})


def package_files(package: str) -> dict[str, Path]:
    """By their paths from the folder that holds the package. A lone module is a package of one file."""
    if (spec := find_spec(package)) is None:
        raise InputError(f"There is no package or module {package!r}. Install it, or add its folder to PYTHONPATH.")
    if spec.submodule_search_locations is None:
        return {Path(spec.origin).name: Path(spec.origin)} if spec.has_location and spec.origin else {}
    return {
        f"{package}/{name.as_posix()}": file
        for folder in map(Path, spec.submodule_search_locations)
        for file in sorted(folder.rglob("*"))
        for name in [file.relative_to(folder)]
        if not any(part.startswith(".") or part == "__pycache__" for part in name.parts) and file.is_file()
    }


def digest_of(packages: Iterable[str]) -> str:
    """It changes with any of their files."""
    digest = hashlib.sha256()
    for name, file in (pair for package in packages for pair in package_files(package).items()):
        digest.update(name.encode() + file.read_bytes())
    return digest.hexdigest()[:24]
