"""Reads the launches, fills and copies of a CUDA graph."""

import ctypes
from collections.abc import Iterator
from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass

from .._errors import InvalidError
from . import driver

KERNEL, COPY, FILL, EMPTY = 0, 1, 2, 5
OTHER_KINDS = {3: "a call of a host function", 4: "a graph of its own", 6: "a wait for an event", 7: "an event"}
COOPERATIVE, CLUSTER = 2, 4
HOST_MEMORY = 1
MOST_FILLED_ROWS = 256


@dataclass
class Launch:
    name: str
    function: int
    # The same kernel in no particular context, or 0.
    kernel: int
    grid: list[int]
    block: list[int]
    shared_bytes: int
    cluster: list[int] | None
    cooperative: bool
    parameters: list[bytes]


@dataclass
class Fill:
    target: int
    size: int
    pattern: int


@dataclass
class Copy:
    source: int
    target: int
    size: int


Step = Launch | Fill | Copy


class _KernelNode(Structure):
    _fields_ = (
        ("function", c_void_p),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared_bytes", c_uint32),
        ("parameters", POINTER(c_void_p)),
        ("extra", POINTER(c_void_p)),
        ("kernel", c_void_p),
        ("context", c_void_p),
    )


class _FillNode(Structure):
    _fields_ = (
        ("target", c_uint64),
        ("pitch", c_size_t),
        ("value", c_uint32),
        ("element_bytes", c_uint32),
        ("width", c_size_t),
        ("height", c_size_t),
    )


class _CopyEnd(Structure):
    _fields_ = (
        ("x", c_size_t),
        ("y_z_level", c_size_t * 3),
        ("memory", c_int),
        ("host", c_void_p),
        ("device", c_uint64),
        ("array_pitch_height", c_size_t * 4),
    )


class _CopyNode(Structure):
    _fields_ = (("source", _CopyEnd), ("target", _CopyEnd), ("width", c_size_t), ("height_depth", c_size_t * 2))


def count(graph: int) -> int:
    found = c_size_t()
    driver.call("cuGraphGetNodes", c_void_p(graph), None, byref(found))
    return found.value


def steps(graph: int) -> Iterator[tuple[int, Step]]:
    """Each step with its node's place. Nodes come in the order that they were made, which is one that can be run."""
    total = c_size_t(count(graph))
    handles = (c_void_p * total.value)()
    if total.value:
        driver.call("cuGraphGetNodes", c_void_p(graph), handles, byref(total))
    for place, node in enumerate(map(c_void_p, handles)):
        kind = c_int()
        driver.call("cuGraphNodeGetType", node, byref(kind))
        if kind.value == KERNEL:
            yield place, _launch(node)
        elif kind.value == COPY:
            yield place, _copy(node)
        elif kind.value == FILL:
            yield from ((place, fill) for fill in _fills(node))
        elif kind.value != EMPTY:
            what = OTHER_KINDS.get(kind.value, f"a node of kind {kind.value}")
            raise InvalidError(f"the network's CUDA graph has {what}, which a model cannot hold")


def _attribute(node: c_void_p, number: int) -> list[int]:
    words = (c_uint32 * 16)()
    driver.attempt("cuGraphKernelNodeGetAttribute", node, number, words)
    return list(words[:3])


def _launch(node: c_void_p) -> Launch:
    raw, name = _KernelNode(), c_char_p()
    driver.call("cuGraphKernelNodeGetParams_v2", node, byref(raw))
    driver.call("cuFuncGetName", byref(name), c_void_p(raw.function))
    parameters: list[bytes] = []
    offset, size = c_size_t(), c_size_t()
    while driver.attempt(
        "cuFuncGetParamInfo", c_void_p(raw.function), c_size_t(len(parameters)), byref(offset), byref(size)
    ):
        if raw.parameters:
            start = raw.parameters[len(parameters)]
        else:
            # The list has two keys, each with its value, and key 1 leads to the packed arguments.
            start = raw.extra[1 if raw.extra[0] == 1 else 3] + offset.value
        parameters.append(ctypes.string_at(start, size.value))
    cluster = _attribute(node, CLUSTER)
    return Launch(
        name=(name.value or b"").decode(),
        function=raw.function,
        kernel=raw.kernel or 0,
        grid=list(raw.grid),
        block=list(raw.block),
        shared_bytes=raw.shared_bytes,
        cluster=cluster if all(cluster) else None,
        cooperative=bool(_attribute(node, COOPERATIVE)[0]),
        parameters=parameters,
    )


def _fills(node: c_void_p) -> list[Fill]:
    raw = _FillNode()
    driver.call("cuGraphMemsetNodeGetParams", node, byref(raw))
    if raw.height > MOST_FILLED_ROWS:
        raise InvalidError(f"the network fills {raw.height} separate rows in one call, which a model cannot hold")
    element = raw.value.to_bytes(4, "little")[: raw.element_bytes]
    pattern = int.from_bytes(element * (4 // raw.element_bytes), "little")
    return [
        Fill(raw.target + row * raw.pitch, raw.width * raw.element_bytes, pattern) for row in range(max(raw.height, 1))
    ]


def _copy(node: c_void_p) -> Copy:
    raw = _CopyNode()
    driver.call("cuGraphMemcpyNodeGetParams", node, byref(raw))
    if HOST_MEMORY in (raw.source.memory, raw.target.memory):
        raise InvalidError("the network copies between the CPU and the GPU; keep all of its tensors on the GPU")
    if max(raw.height_depth) > 1:
        raise InvalidError("the network makes a copy of several rows in one call, which a model cannot hold")
    return Copy(raw.source.device + raw.source.x, raw.target.device + raw.target.x, raw.width)
