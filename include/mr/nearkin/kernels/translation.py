"""Has numba translate a kernel into machine code. Nothing else imports numba."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba.extending import intrinsic

from nearkin.kernels.machine_code import MachineCode

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

CALLEES: dict[str, Callable[[FunctionType], object]] = {
    "kernel": numba.njit(no_cpython_wrapper=True, **_OPTIONS),
    "inlined": numba.njit(inline="always", **_OPTIONS),
    "intrinsic": intrinsic,
}
"""By its role, what makes a function one that kernels can call."""


def translated(function: FunctionType, arguments: tuple[Any, ...]) -> MachineCode:
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher.compile(tuple(map(numba.typeof, arguments)))
    (result,) = dispatcher.overloads.values()
    if result.library.has_dynamic_globals:
        raise TypeError(f"{function.__name__} holds an address of this process, such as that of a large constant.")
    return MachineCode(
        object_file=result.library._get_compiled_object(),
        entry=result.fndesc.llvm_cpython_wrapper_name,
        environment=result.fndesc.env_name,
        constants=list(result.environment.consts),
    )
