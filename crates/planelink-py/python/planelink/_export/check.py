"""Runs a program as a renderer would, and compares it with PyTorch."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from .._errors import Error
from .._native import _Model, _Trial
from . import driver
from .job import Job
from .program import Program, assemble
from .record import Recording

FRAMES = 3
TIMED_FRAMES = 40
# Compiling changes the order of rounding. This is a share of the output's root mean square.
COMPILED_TOLERANCE = 0.03
# The driver may assemble PTX a little differently from Triton. This is a share of the largest output.
RECORDED_TOLERANCE = 0.004


@dataclass
class Frame:
    arguments: list[Tensor]
    # What the network itself gives, and what its CUDA graph does.
    eager: list[Tensor]
    recorded: list[Tensor]


@dataclass
class Verdict:
    # The largest difference from the network itself.
    error: float
    # Why it does not run inline, if it does not.
    obstacle: str | None


def _finite(tensor: Tensor) -> Tensor:
    return tensor.float().nan_to_num(0.0, 0.0, 0.0)


def _frames(job: Job, recording: Recording) -> list[Frame]:
    generator = torch.Generator(job.device).manual_seed(0)
    frames = [Frame(job.noise(generator, number), [], []) for number in range(FRAMES)]
    job.restore_state()
    for frame in frames:
        for argument, new in zip(recording.arguments, frame.arguments, strict=True):
            argument.copy_(new)
        recording.graph.replay()
        frame.recorded = recording.pictures()
    job.restore_state()
    for frame in frames:
        frame.eager = [result.clone() for result in job.call(*(tensor.clone() for tensor in frame.arguments))]
        for name, eager, recorded in zip(
            job.outputs, map(_finite, frame.eager), map(_finite, frame.recorded), strict=True
        ):
            if (eager - recorded).norm() > COMPILED_TOLERANCE * eager.norm():
                raise Error(
                    f"output {name!r} of the network's CUDA graph differs from its own. State must be a buffer or in "
                    "`state`, and be changed in place, as by copy_; and nothing may depend on a Python value that changes"
                )
    job.restore_state()
    return frames


@contextmanager
def _spoiled(program: Program) -> Iterator[None]:
    """A pointer that was missed would otherwise still find the right numbers."""
    torch.cuda.synchronize()
    try:
        for block in program.blocks:
            driver.fill(block.address, block.size, 0x7B)
        torch.cuda.synchronize()
        yield
    finally:
        for block, contents in program.blocks.items():
            if contents is not None:
                driver.upload(block.address, contents)
        torch.cuda.synchronize()


def write_picture(trial: _Trial, plane: int, picture: Tensor) -> None:
    texels = torch.nn.functional.pad(picture[0].permute(1, 2, 0), (0, 4 - picture.shape[1]), value=1.0)
    room = bytearray(texels.numel() * texels.element_size())
    torch.frombuffer(room, dtype=texels.dtype).copy_(texels.flatten())
    trial.write(plane, bytes(room))


def read_picture(trial: _Trial, plane: int, like: Tensor) -> Tensor:
    _, channels, height, width = like.shape
    texels = torch.frombuffer(bytearray(trial.read(plane)), dtype=like.dtype).to(like.device)
    return texels.view(1, height, width, 4).permute(0, 3, 1, 2)[:, :channels]


def _compare(job: Job, trial: _Trial, frames: list[Frame], where: str) -> float:
    error = 0.0
    # The last frame repeats the first, after a reset.
    for number, frame in enumerate([*frames, frames[0]]):
        for plane, picture in enumerate(frame.arguments[: len(job.inputs)]):
            write_picture(trial, plane, picture)
        for name, value in zip(job.values, frame.arguments[len(job.inputs) :], strict=True):
            trial.set(name, list(value.shape), value.flatten().tolist())
        trial.run(number == len(frames))
        for index, (name, eager, recorded) in enumerate(zip(job.outputs, frame.eager, frame.recorded, strict=True)):
            ours = read_picture(trial, len(job.inputs) + index, recorded)
            tolerance = RECORDED_TOLERANCE * float(_finite(recorded).abs().max())
            if not torch.allclose(ours.float(), recorded.float(), rtol=0, atol=tolerance, equal_nan=True):
                raise Error(f"output {name!r} is wrong {where} once the network is moved, so no model was written")
            error = max(error, float((_finite(ours) - _finite(eager)).abs().max()))
    return error


def _run(job: Job, model: _Model, frames: list[Frame], on_stream: bool) -> tuple[Verdict, float | None]:
    trial = _Trial(model, driver.gpu_uuid(), job.size, on_stream)
    if trial.obstacle and not on_stream:
        return Verdict(0.0, trial.obstacle), None
    error = _compare(job, trial, frames, "on a stream" if on_stream else "inline")
    return Verdict(error, None), statistics.median(trial.run(False) for _ in range(TIMED_FRAMES))


def check(job: Job, recording: Recording, program: Program) -> Verdict:
    """Also gives the program its times. It goes inline only once it has been right on a stream."""
    frames, model = _frames(job, recording), assemble(job, [program])
    with _spoiled(program):
        on_stream, program.fields["stream_us"] = _run(job, model, frames, True)
        inline, program.fields["inline_us"] = _run(job, model, frames, False)
    return Verdict(max(on_stream.error, inline.error), inline.obstacle)
