"""The one way that kernels are compiled: cached, free of the GIL, and with strict floating point.

numba is imported only to compile. A process that finds its kernels in the cache links their machine code without it.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, update_wrapper
from threading import Lock
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal, TypeVar, cast

import numpy as np

from nearkin.arrays import read_only

Function = TypeVar("Function", bound=Callable[..., Any])

compiled: list[str] = []
"""The kernels that this process had to compile, once for each set of argument types."""

_C_ORDER, _FORTRAN_ORDER, _WRITEABLE = 0x1, 0x2, 0x400
_NUMBERS = int, float, np.number, np.bool_, type(None)
_ARRAY = np.ndarray
_translating = Lock()


class Kernel:
    """A function, with its machine code for each set of argument types that it has been called with."""

    def __init__(
        self,
        function: Callable[..., Any],
        role: Literal["kernel", "inlined", "intrinsic"],
        written: tuple[str, ...] | None = None,
    ) -> None:
        update_wrapper(self, function)
        self._function, self._role = cast(FunctionType, function), role
        self._linked: dict[Hashable, Callable[..., Any]] = {}
        self._by_flags: dict[Hashable, Callable[..., Any]] = {}
        self._written, self._linking = written, Lock()

    def __call__(self, *arguments: Any) -> Any:
        # A lone query makes a hundred calls, so arrays are told apart by what is quickest to read.
        key = tuple(
            [(one.dtype, one.ndim, one.flags.num) if type(one) is _ARRAY else _type_of(one) for one in arguments]
        )
        if (code := self._by_flags.get(key)) is None:
            code = self._by_flags[key] = self._code_for(arguments)
        return code(*arguments)

    def _code_for(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        if self._written is not None:
            named = zip(self._function.__code__.co_varnames, arguments, strict=False)
            arguments = tuple(
                read_only(one) if isinstance(one, np.ndarray) and name not in self._written else one
                for name, one in named
            )
        types = tuple(map(_type_of, arguments))
        with self._linking:
            if types not in self._linked:
                self._linked[types] = self._link(types, arguments)
        return self._linked[types]

    @cached_property
    def _globals(self) -> dict[str, Any]:
        """The globals that it reads. Their values are compiled in."""
        names = (name for code in _nested(self._function.__code__) for name in code.co_names)
        return {name: self._function.__globals__[name] for name in names if name in self._function.__globals__}

    @cached_property
    def definition(self) -> str:
        """Its code, and every constant and kernel that the code reaches: wherever they are, and without comments."""
        return _definition((self._role, self._function.__code__, *self._globals.items()))

    def _link(self, types: Hashable, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        from nearkin.kernels.machine_code import MachineCode, linked

        name = f"{self._function.__module__}.{self._function.__qualname__}"

        def translate() -> MachineCode:
            with _translating:
                from nearkin.kernels.translation import translated

                compiled.append(name)
                return translated(self._for_numba(), arguments)

        return linked(name, f"{self.definition} {types}", translate)

    def _for_numba(self) -> FunctionType:
        """The function, with numba's own kind of callee in place of each kernel that it calls."""
        callees = {name: value._as_callee for name, value in self._globals.items() if isinstance(value, Kernel)}
        return FunctionType(self._function.__code__, self._function.__globals__ | callees)

    @cached_property
    def _as_callee(self) -> object:
        from nearkin.kernels.translation import CALLEES

        return CALLEES[self._role](self._for_numba())


def _type_of(value: Any) -> Hashable:
    """It tells apart all that numba does."""
    if isinstance(value, np.ndarray):
        flags = value.flags.num
        return value.dtype, value.ndim, flags & _C_ORDER or flags & _FORTRAN_ORDER, flags & _WRITEABLE
    if isinstance(value, _NUMBERS):
        return cast(Hashable, type(value))
    if isinstance(value, tuple):
        return type(value), getattr(value, "_fields", None), *map(_type_of, value)
    raise TypeError(f"A kernel takes arrays, numbers, None and tuples of those, and not {type(value).__name__}.")


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _definition(value: Any) -> str:
    match value:
        case Kernel():
            return value.definition
        case CodeType():
            return _definition((value.co_code, value.co_argcount, value.co_names, value.co_consts))
        case tuple():
            return f"({getattr(value, '_fields', '')} {' '.join(map(_definition, value))})"
        case np.ndarray() | np.generic():
            return repr((type(value), value.dtype, value.shape, value.tobytes()))
        case ModuleType(__name__="numpy" | "math"):
            return value.__name__
        case type():
            return repr((value, getattr(value, "_fields", None)))
        case int() | float() | str() | bytes() | np.dtype() | None:
            return repr(value)
    raise TypeError(f"A kernel can't read {value!r}, for the cache wouldn't notice a change in it.")


def kernel(function: Function) -> Function:
    return cast(Function, Kernel(function, "kernel"))


def kernel_writing(*written: str) -> Callable[[Function], Function]:
    """A kernel that writes to no other arrays. It compiles once, whether or not the others are read-only."""
    return lambda function: cast(Any, Kernel(function, "kernel", written))


def inlined(function: Function) -> Function:
    """A step of a kernel's inner loop, compiled into its caller so that it costs no call."""
    return cast(Function, Kernel(function, "inlined"))


def intrinsic(function: Callable[..., Any]) -> Any:
    """As ``numba.extending.intrinsic``. The function imports what it needs of numba itself."""
    return Kernel(function, "intrinsic")


@kernel
def start_compiler() -> None:
    """The first call of any kernel loads the linker."""
