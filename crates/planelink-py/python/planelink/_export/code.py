"""Finds each kernel's code: PTX for Triton's, and a cubin for the rest."""

import ctypes
import gc
import re
import sys
from collections.abc import Sequence

from .._errors import InvalidError
from . import driver
from .nodes import Launch

PORTABLE_ARCHITECTURE = 80


def without_debugging(ptx: str) -> str:
    """Line tables name the exporter's files, and are most of the text."""
    ptx = re.sub(r"\.section\s+\.debug\w*\s*\{[^}]*\}", "", re.sub(r"//.*", "", ptx))
    lines = (line.strip() for line in ptx.splitlines())
    return "".join(f"{line}\n" for line in lines if line and not re.match(r"\.(loc|file)\s", line))


def _for_ampere(ptx: str) -> bytes | None:
    """Triton heads its PTX with this GPU, whatever it uses. The driver refuses a lower heading that is untrue."""
    lowered = re.sub(r"\.version .*\n\.target .*", f".version 8.0\n.target sm_{PORTABLE_ARCHITECTURE}", ptx).encode()
    return lowered if driver.loads(lowered) else None


def _triton_kernels() -> dict[tuple[int, str], str]:
    compiler = sys.modules.get("triton.compiler.compiler")
    kernels = (thing for thing in gc.get_objects() if compiler and type(thing) is compiler.CompiledKernel)
    return {(kernel.function, kernel.name): kernel.asm["ptx"] for kernel in kernels if vars(kernel).get("function")}


def _cubins(launches: Sequence[Launch]) -> list[bytes]:
    """CUPTI shows a module only as it loads, which a library's does again in a new context."""
    found = []

    def keep(_user: int, _domain: int, event: int, data: int) -> None:
        if event == driver.MODULE_LOADED:
            module = driver.ResourceData.from_address(data).module.contents
            found.append(ctypes.string_at(module.cubin, module.size))

    with driver.listening(driver.RESOURCES, keep), driver.fresh_context():
        for kernel in {launch.kernel for launch in launches} - {0}:
            driver.attempt("cuKernelGetFunction", ctypes.byref(ctypes.c_void_p()), ctypes.c_void_p(kernel))
    return found


def find(launches: Sequence[Launch]) -> tuple[dict[int, bytes], bool]:
    """The module of each function, and whether they all load on every GPU since Ampere."""
    triton, modules, is_portable = _triton_kernels(), {}, True
    distinct = list({launch.function: launch for launch in launches}.values())
    others = [launch for launch in distinct if (launch.function, launch.name) not in triton]
    cubins = _cubins(others) if others else []
    for launch in distinct:
        if ptx := without_debugging(triton.get((launch.function, launch.name), "")):
            lowered = _for_ampere(ptx)
            modules[launch.function], is_portable = lowered or ptx.encode(), is_portable and lowered is not None
            continue
        cubin = next((cubin for cubin in cubins if f".text.{launch.name}\0".encode() in cubin), None)
        if cubin is None:
            raise InvalidError(f"the code of kernel {launch.name} cannot be read, as its library loaded it from memory")
        modules[launch.function], is_portable = cubin, False
    return modules, is_portable
