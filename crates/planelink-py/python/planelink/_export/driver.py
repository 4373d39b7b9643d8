"""The CUDA driver and CUPTI, as far as reading a CUDA graph takes them."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from .._errors import Error, UnavailableError

_cuda = ctypes.CDLL("libcuda.so.1")

DRIVER_CALLS, RESOURCES = 1, 3
MODULE_LOADED = 6


def attempt(name: str, *arguments: Any) -> bool:
    if not hasattr(_cuda, name):
        raise UnavailableError(f"export needs a driver for CUDA 12.4 or later, and this one has no {name}")
    return not getattr(_cuda, name)(*arguments)


def call(name: str, *arguments: Any) -> None:
    if not attempt(name, *arguments):
        raise Error(f"{name} failed while the network was being recorded")


def download(address: int, size: int) -> bytes:
    room = ctypes.create_string_buffer(size)
    call("cuMemcpyDtoH_v2", room, c_uint64(address), c_size_t(size))
    return room.raw


def upload(address: int, contents: bytes) -> None:
    call("cuMemcpyHtoD_v2", c_uint64(address), contents, c_size_t(len(contents)))


def fill(address: int, size: int, byte: int) -> None:
    call("cuMemsetD8_v2", c_uint64(address), ctypes.c_ubyte(byte), c_size_t(size))


def allocation_of(address: int) -> tuple[int, int] | None:
    start, size = c_uint64(), c_size_t()
    is_known = attempt("cuMemGetAddressRange_v2", byref(start), byref(size), c_uint64(address))
    return (start.value, size.value) if is_known else None


def loads(ptx: bytes) -> bool:
    module = c_void_p()
    return attempt("cuModuleLoadData", byref(module), ptx) and attempt("cuModuleUnload", module)


def gpu_uuid() -> bytes:
    device, uuid = c_int(), ctypes.create_string_buffer(16)
    call("cuCtxGetDevice", byref(device))
    call("cuDeviceGetUuid", uuid, device)
    return uuid.raw


@contextmanager
def fresh_context() -> Iterator[None]:
    device, context = c_int(), c_void_p()
    call("cuCtxGetDevice", byref(device))
    call("cuCtxCreate_v2", byref(context), 0, device)
    try:
        yield
    finally:
        call("cuCtxDestroy_v2", context)


class CallData(Structure):
    """The start of `CUpti_CallbackData`."""

    _fields_ = (("is_exit", c_uint32), ("name", c_char_p))


class _ModuleData(Structure):
    _fields_ = (("id", c_uint32), ("size", c_size_t), ("cubin", c_void_p))


class ResourceData(Structure):
    """`CUpti_ResourceData`, for a module."""

    _fields_ = (("context", c_void_p), ("stream", c_void_p), ("module", POINTER(_ModuleData)))


@contextmanager
def listening(domain: int, listener: Callable[[int, int, int, int], None]) -> Iterator[None]:
    """Has CUPTI call `listener` for each event in a domain. Its last two arguments are the event and its data."""
    loaded = (line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines())
    path = next((path for path in loaded if "libcupti" in path), None)
    if path is None:
        raise UnavailableError("export needs CUPTI, which this build of PyTorch does not load; use PyPI's")
    cupti, subscriber = ctypes.CDLL(path), c_void_p()
    callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_int, c_void_p)(listener)
    if code := cupti.cuptiSubscribe(byref(subscriber), callback, None):
        raise UnavailableError(f"CUPTI refused with {code}; export cannot run beside or after a profiler")
    try:
        cupti.cuptiEnableDomain(1, subscriber, domain)
        yield
    finally:
        cupti.cuptiUnsubscribe(subscriber)
