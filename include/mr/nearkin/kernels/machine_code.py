"""Keeps kernels' machine code in the user's cache, and links it into this process.

The code is numba's own, with the wrapper that unpacks Python's arguments and releases the GIL. It needs LLVM's linker
and three small C modules of numba, which load in a tenth of the time that the whole package takes.
"""

import builtins
import ctypes
import os
import pickle
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.resources import files
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple, cast

import llvmlite
import numpy as np
from llvmlite import binding as llvm
from xxhash import xxh3_128_hexdigest

from nearkin.kernels.cache import cached, kept
from nearkin.kernels.processors import Processor, runnable


class MachineCode(NamedTuple):
    object_file: bytes
    entry: str
    """The symbol of the function that Python calls."""
    environment: str
    """The symbol of the variable through which that function finds its ``constants``."""
    constants: list[Any]


def linked(name: str, definition: str, translate: Callable[[], MachineCode]) -> Callable[..., Any]:
    """A kernel as a function. Its code is the best in the cache that runs here, or else is made by ``translate``."""
    names = [_file_name(name, definition, processor) for processor in _PROCESSORS]
    code: MachineCode = next(filter(None, map(kept, names)), None) or cached(names[0], translate)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    for object_file in (_UNPICKLE, code.object_file):
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    environment = _dynfunc.Environment({})
    environment.consts.extend(code.constants)
    ctypes.c_void_p.from_address(engine.get_global_value_address(code.environment)).value = id(environment)
    entry = engine.get_function_address(code.entry)
    return cast(Callable[..., Any], _dynfunc.make_function(sys.modules[__name__], name, "", entry, environment, engine))


def _file_name(name: str, definition: str, processor: Processor | None) -> str:
    return f"{name}-{xxh3_128_hexdigest(f'{_TOOLS} {processor} {definition}'.encode())}"


def _tools() -> str:
    """All that machine code depends on, besides its kernel, the types of the arguments and the processor."""
    sources = _NUMBA / "_version.py", *(files(__package__) / name for name in ("machine_code.py", "translation.py"))
    options = sorted(pair for pair in os.environ.items() if re.match("NUMBA_(?!CPU_|.*CACHE)", pair[0]))
    versions = sys.version, np.__version__, llvmlite.__version__, llvm.get_process_triple()
    return repr((versions, options, [xxh3_128_hexdigest(source.read_bytes()) for source in sources]))


def _target_machine() -> Any:
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)


def _c_module(name: str) -> Any:
    """One of numba's, without the package. If that is imported later, it shares the module's state."""
    full_name = f"numba.{name}"
    if module := sys.modules.get(full_name):
        return module
    spec = spec_from_file_location(full_name, _NUMBA / (name.replace(".", "/") + EXTENSION_SUFFIXES[0]))
    assert spec is not None
    module = module_from_spec(spec)
    sys.modules.pop(full_name, None)
    return module


def _declare_runtime() -> None:
    """The symbols that machine code refers to, as numba declares them."""
    runtime = _c_module("core.runtime._nrt_python")
    runtime.memsys_use_cpython_allocator()
    symbols = {"_Py_NoneStruct": id(None), "nearkin_loads": id(_loads)}
    symbols |= {name if name[0] == "_" else f"NRT_{name}": address for name, address in runtime.c_helpers.items()}
    for module in (_c_module("_helperlib"), _dynfunc):
        symbols |= {f"numba_{name}": address for name, address in module.c_helpers.items()}
    for value in vars(builtins).values():
        if isinstance(value, type) and issubclass(value, BaseException):
            symbols[f"PyExc_{value.__name__}"] = id(value)
    for name, address in symbols.items():
        llvm.add_symbol(name, address)


def _own_unpickle() -> bytes:
    """Machine code unpickles the class of each array that it returns, and numba's function for that imports numba.

    A callback in Python wouldn't do: Ctrl-C would be raised inside it, where ctypes can't pass it on.
    """
    module = llvm.parse_assembly("""
        @nearkin_loads = external global i8
        declare i8* @PyBytes_FromStringAndSize(i8*, i64)
        declare i8* @PyObject_CallFunctionObjArgs(i8*, ...)
        declare void @Py_DecRef(i8*)
        define i8* @numba_unpickle(i8* %data, i32 %size, i8* %digest) {
            %length = sext i32 %size to i64
            %bytes = call i8* @PyBytes_FromStringAndSize(i8* %data, i64 %length)
            %object = call i8* (i8*, ...) @PyObject_CallFunctionObjArgs(i8* @nearkin_loads, i8* %bytes, i8* null)
            call void @Py_DecRef(i8* %bytes)
            ret i8* %object
        }
    """)
    return bytes(_target_machine().emit_object(module))


llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_NUMBA = Path(cast(Any, find_spec("numba")).origin).parent
_TOOLS = _tools()
_PROCESSORS = runnable()
_dynfunc, _loads = _c_module("_dynfunc"), cache(pickle.loads)
_declare_runtime()
_UNPICKLE = cached(_file_name("unpickle", "", None), _own_unpickle)
