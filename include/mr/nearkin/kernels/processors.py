"""The kinds of processor that machine code is made for: this one exactly, or a level that many share."""

import os
from contextlib import suppress
from typing import NamedTuple

from llvmlite import binding as llvm

_V2 = {"cx16", "sahf", "popcnt", "sse3", "sse4.1", "sse4.2", "ssse3"}
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_LEVELS = {"x86-64-v3": _V3, "x86-64-v2": _V2}
"""The instructions that each level of the x86-64 ABI needs, by LLVM's names. The faster level comes first."""


class Processor(NamedTuple):
    """As LLVM names it."""

    name: str
    features: str

    @property
    def environment(self) -> dict[str, str]:
        """The variables under which a process compiles for it, and loads no other code."""
        return {"NUMBA_CPU_NAME": self.name, "NUMBA_CPU_FEATURES": self.features}


def runnable() -> list[Processor]:
    """The processors whose code this process may run, the best first. That is the one that numba compiles for."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    own = Processor(name or llvm.get_host_cpu_name(), _host_features() if features is None else features)
    if name or features is not None:
        return [own]
    present = {feature[1:] for feature in own.features.split(",") if feature.startswith("+")}
    return [own, *(Processor(level, "") for level, needed in _LEVELS.items() if needed <= present)]


def _host_features() -> str:
    """LLVM can't list them on every system, and numba then uses none."""
    with suppress(RuntimeError):
        return str(llvm.get_host_cpu_features().flatten())
    return ""
