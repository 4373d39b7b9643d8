"""Records a network as a CUDA graph, and learns which allocation each of its pointers meant."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._errors import InvalidError
from . import driver, nodes
from .job import Job
from .layout import Block

WARM_UP_RUNS = 2
# No GPU allocation lies below this.
LOWEST_ADDRESS = 1 << 32


class Memory:
    """PyTorch reuses an address within one run, so what a pointer means depends on when it was passed."""

    def __init__(self, snapshot: dict[str, Any], device: int, made: int) -> None:
        events = [event for event in snapshot["device_traces"][device] if event["action"] == "alloc"]
        self.made = [Block(event["addr"], event["size"], "work") for event in events[len(events) - made :]]
        self.segments = {segment["address"] for segment in snapshot["segments"]}
        blocks = (block for segment in snapshot["segments"] for block in segment["blocks"])
        held = (block for block in blocks if block["state"] == "active_allocated")
        self.kept = [Block(block["address"], block["requested_size"], "constant") for block in held]

    def block_of(self, address: int, made: int | None = None) -> Block | None:
        """`made` counts the recording's allocations up to the moment in question."""
        if address < LOWEST_ADDRESS or not (
            allocation := driver.allocation_of(address) or driver.allocation_of(address - 1)
        ):
            return None
        blocks = [*reversed(self.made[:made]), *self.kept]
        within = (block for block in blocks if 0 <= address - block.address < block.size)
        just_past = (block for block in blocks if address == block.address + block.size)
        found = next(within, None) or next(just_past, None)
        if found is None and allocation[0] not in self.segments:
            # A library's own allocation.
            self.kept.append(found := Block(*allocation, "constant"))
        return found


@dataclass
class Recording:
    graph: torch.cuda.CUDAGraph
    arguments: list[Tensor]
    results: list[Tensor]
    # Each step, and the allocations that had been made when it was.
    steps: list[tuple[nodes.Step, int]]
    memory: Memory

    def pictures(self) -> list[Tensor]:
        return [result.clone() for result in self.results]


def _allocations() -> int:
    return int(torch.cuda.memory_stats_as_nested_dict()["allocation"]["all"]["allocated"])


@contextmanager
def _allocator_history() -> Iterator[None]:
    was_on = torch._C._cuda_isHistoryEnabled()
    if not was_on:
        torch.cuda.memory._record_memory_history("all", context=None)
    try:
        yield
    finally:
        if not was_on:
            torch.cuda.memory._record_memory_history(None)


def _refuse_waits(run: Callable[[], object]) -> None:
    mode = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        run()
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        raise InvalidError(
            "the network waits for the GPU, as .item(), an `if` on a tensor, a copy from the CPU, and a shape that "
            "depends on data all do; the traceback above shows where"
        ) from error
    finally:
        torch.cuda.set_sync_debug_mode(mode)


def record(job: Job, network: Callable[..., list[Tensor]]) -> Recording:
    arguments, stream = job.examples(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):
            network(*arguments)
        _refuse_waits(lambda: network(*arguments))
    torch.cuda.synchronize()
    # cuBLAS then allocates its workspace within the recording, where it does not count as a weight.
    torch._C._cuda_clearCublasWorkspaces()

    made_by_node: list[int] = []

    @torch.compiler.disable
    def note(_user: int, _domain: int, _event: int, data: int) -> None:
        call = driver.CallData.from_address(data)
        if call.is_exit and call.name.startswith((b"cuLaunch", b"cuMemset", b"cuMemcpy")):
            status, growing = ctypes.c_int(), ctypes.c_void_p()
            places = ctypes.byref(status), None, ctypes.byref(growing), None, None
            driver.attempt("cuStreamGetCaptureInfo_v2", ctypes.c_void_p(stream.cuda_stream), *places)
            if status.value and growing.value:
                made_by_node.extend([_allocations() - before] * (nodes.count(growing.value) - len(made_by_node)))

    graph = torch.cuda.CUDAGraph(keep_graph=True)
    with _allocator_history():
        before = _allocations()
        with torch.cuda.graph(graph, stream=stream), driver.listening(driver.DRIVER_CALLS, note):
            results = network(*arguments)
        made = _allocations() - before
        memory = Memory(torch.cuda.memory._snapshot(), job.device.index, made)
    torch._C._cuda_clearCublasWorkspaces()
    made_by_node.extend([made] * nodes.count(graph.raw_cuda_graph()))
    steps = [(step, made_by_node[place]) for place, step in nodes.steps(graph.raw_cuda_graph())]
    return Recording(graph, arguments, results, steps, memory)
