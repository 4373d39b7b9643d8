"""Turns a recording into a program of the model format."""

import json
import struct
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._errors import InvalidError
from .._native import _Model
from . import code, driver, layout
from .job import ELEMENTS, Job
from .layout import Block
from .nodes import Copy, Fill, Launch, Step
from .record import Recording

REGIONS = ("constant", "state", "work")


@dataclass
class Pointer:
    block: Block
    address: int


@dataclass
class Program:
    # As in the file, but with `Pointer` for an address, and the bytes themselves for a module or contents.
    fields: dict[str, Any]
    # Each block that it was recorded with, and what one that outlasts a frame held.
    blocks: dict[Block, bytes | None]
    channels: list[int]


class _Builder:
    def __init__(self, recording: Recording) -> None:
        self.memory = recording.memory
        self.blocks: dict[Block, bytes | None] = {}
        self.modules, self.is_portable = code.find([step for step, _ in recording.steps if isinstance(step, Launch)])

    def pointer(self, address: int, step: int, made: int | None = None) -> Pointer | None:
        block = self.memory.block_of(address, made)
        if block is None:
            return None
        block.use(step)
        self.blocks[block] = None
        return Pointer(block, address)

    def required(self, address: int, step: int, made: int | None = None) -> Pointer:
        if pointer := self.pointer(address, step, made):
            return pointer
        raise InvalidError("the network uses memory that is not the GPU's own; keep all of its tensors on the GPU")

    def tensor(self, tensor: Tensor, step: int) -> dict[str, Any]:
        return {
            "at": self.required(tensor.data_ptr(), step),
            "element": ELEMENTS[tensor.dtype],
            "size": [tensor.shape[3], tensor.shape[2]],
            "strides": list(tensor.stride()[1:]),
            "shuffle": 1,
        }

    def arguments(self, parameter: bytes, step: int, made: int) -> list[str | Pointer]:
        """A parameter can be a struct, in which any aligned word that is a live address counts as one."""
        parts: list[str | Pointer] = []
        done = 0
        for at in range(0, len(parameter) - 7, 8):
            if pointer := self.pointer(struct.unpack_from("<Q", parameter, at)[0], step, made):
                parts += [parameter[done:at].hex(), pointer]
                done = at + 8
        return [part for part in (*parts, parameter[done:].hex()) if part]

    def step(self, step: Step, index: int, made: int) -> dict[str, Any]:
        if isinstance(step, Fill):
            return {
                "fill": {"to": self.required(step.target, index, made), "bytes": step.size, "pattern": step.pattern}
            }
        if isinstance(step, Copy):
            source, target = (self.required(address, index, made) for address in (step.source, step.target))
            return {"copy": {"from": source, "to": target, "bytes": step.size}}
        launch = {name: getattr(step, name) for name in ("grid", "block", "shared_bytes", "cluster", "cooperative")}
        arguments = [part for parameter in step.parameters for part in self.arguments(parameter, index, made)]
        return {"launch": {"module": self.modules[step.function], "entry": step.name, **launch, "arguments": arguments}}


def build(job: Job, recording: Recording) -> Program:
    builder, (major, minor) = _Builder(recording), torch.cuda.get_device_capability()
    inputs = [builder.tensor(tensor, -1) for tensor in recording.arguments[: len(job.inputs)]]
    values = [builder.required(tensor.data_ptr(), -1) for tensor in recording.arguments[len(job.inputs) :]]
    for pointer in (*(tensor["at"] for tensor in inputs), *values):
        pointer.block.region = "work"
    for tensor, _ in job.state:
        if block := recording.memory.block_of(tensor.data_ptr(), 0):
            block.region = "state"
    fields = {
        "architecture": code.PORTABLE_ARCHITECTURE if builder.is_portable else 10 * major + minor,
        "portable": builder.is_portable,
        "inline_us": None,
        "stream_us": None,
        "inputs": inputs,
        "values": values,
        "steps": [builder.step(step, index, made) for index, (step, made) in enumerate(recording.steps)],
        "outputs": [builder.tensor(tensor, len(recording.steps)) for tensor in recording.results],
    }
    job.restore_state()
    torch.cuda.synchronize()
    blocks = {
        block: None if block.region == "work" else driver.download(block.address, block.size)
        for block in builder.blocks
    }
    for region in REGIONS:
        within = [block for block in blocks if block.region == region]
        size = layout.place(within)
        filled = [(block.offset, contents) for block in within if (contents := blocks[block]) and contents.strip(b"\0")]
        fields[region] = {"bytes": size, "contents": sorted(filled)}
    return Program(fields, blocks, [tensor.shape[1] for tensor in recording.results])


def assemble(job: Job, programs: list[Program]) -> _Model:
    """Code and weights that several programs share are stored once."""
    data, spans = bytearray(), dict[bytes, list[int]]()
    modules: dict[bytes, int] = {}

    def span(contents: bytes) -> list[int]:
        if contents not in spans:
            spans[contents] = [len(data), len(contents)]
            data.extend(contents)
        return spans[contents]

    def plain(thing: Any, key: str = "") -> Any:
        if isinstance(thing, dict):
            return {key: plain(value, key) for key, value in thing.items()}
        if isinstance(thing, list | tuple):
            return [plain(item) for item in thing]
        if isinstance(thing, Pointer):
            return [thing.block.region, thing.block.offset + thing.address - thing.block.address]
        if isinstance(thing, bytes):
            return modules.setdefault(thing, len(modules)) if key == "module" else span(thing)
        return thing

    description = {
        "made_with": f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}",
        "inputs": [{"name": name, "channels": tensor.shape[1]} for name, tensor in job.inputs.items()],
        "outputs": [
            {"name": name, "channels": count} for name, count in zip(job.outputs, programs[0].channels, strict=True)
        ],
        "values": [
            {"name": name, "shape": value.shape, "default": value.flatten().tolist()}
            for name, value in job.values.items()
        ],
        "margin": job.margin,
        "programs": [plain(program.fields) for program in programs],
        "modules": [span(module) for module in modules],
    }
    return _Model(json.dumps(description), bytes(data))
