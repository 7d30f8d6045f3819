"""A tiny job that does all that a stage does, and reports what it found on the nodes."""

import os
import platform
import time
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import pydoop

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.kernels.compile import kernel
from nearkin.storage import Location

_PACKAGES = ("llvmlite", "numba", "numpy", "pyarrow", "pydantic", "xxhash", "hdfs-native", "pydoop")
_TWO_MEMORY_CHECKS_SECONDS = 6.5
"""YARN looks every three seconds, and forgives a process that it sees for the first time."""
_CLASS_VERSION_OF_JAVA_0 = 44


def versions() -> dict[str, str]:
    return {"Python": platform.python_version(), **{package: version(package) for package in _PACKAGES}}


def java_of_pydoop() -> int:
    """The oldest Java that can load Pydoop's jar. A jar that would listen on every interface is refused."""
    with zipfile.ZipFile(pydoop.jar_path()) as jar:
        code = jar.read("it/crs4/pydoop/mapreduce/pipes/Application.class")
    if b"127.0.0.1" not in code:
        raise InputError(
            "This build of Pydoop opens each task's socket on every interface of its node. "
            "Build it again with hadoop/install-pydoop."
        )
    return int.from_bytes(code[6:8]) - _CLASS_VERSION_OF_JAVA_0


@kernel
def _total(values: Array) -> int:
    return int(values.sum())


@dataclass(frozen=True)
class Probe(Job[int]):
    """Adds up the bytes of a side input."""

    numbers: Location
    task_bytes: int
    """What the largest task may use."""

    def splits(self) -> Sequence[int]:
        return [0]

    def side_inputs(self) -> Sequence[Location]:
        return [self.numbers]

    def map(self, split: int, task: Task) -> Note:
        task.emit(0, Block(values=np.frombuffer(task.side_input(self.numbers), np.uint8)))
        self._let_yarn_object()
        return {"node": platform.node(), "packages": os.path.realpath(np.__path__[0] + "/.."), "versions": versions()}

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        with task.create("total") as file:
            file.write(b"%d" % sum(_total(block["values"]) for block in blocks))
        self._let_yarn_object()

    def _let_yarn_object(self) -> None:
        """Mappers and reducers have Java options of their own, so each holds its memory for a while."""
        _reserved = np.empty(self.task_bytes, np.uint8)
        time.sleep(_TWO_MEMORY_CHECKS_SECONDS)
