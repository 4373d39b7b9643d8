"""What the user asked to export, checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .._errors import InvalidError

ELEMENTS = {torch.float16: "f16", torch.float32: "f32"}


def check_picture(what: str, tensor: object) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise InvalidError(f"{what} is a {type(tensor).__name__}, and not a tensor")
    if tensor.dim() != 4 or tensor.shape[0] != 1 or not 1 <= tensor.shape[1] <= 4 or tensor.numel() == 0:
        raise InvalidError(f"{what} has the shape {tuple(tensor.shape)}, and not 1×C×H×W with 1 to 4 channels")
    if tensor.dtype not in ELEMENTS:
        raise InvalidError(f"{what} is {tensor.dtype}, and not half or float")
    return tensor


def _check_value(name: str, value: object, device: torch.device) -> Tensor:
    tensor = torch.as_tensor(value, dtype=torch.float32, device=device).detach().contiguous()
    if tensor.dim() > 2 or not 1 <= tensor.numel() <= 16:
        raise InvalidError(f"value {name!r} has the shape {tuple(tensor.shape)}, and not up to 16 numbers on two sides")
    return tensor


@dataclass(frozen=True)
class Job:
    network: Callable[..., Any]
    inputs: dict[str, Tensor]
    outputs: list[str]
    values: dict[str, Tensor]
    # Each tensor that the network changes, and a copy of how the user left it.
    state: list[tuple[Tensor, Tensor]]
    margin: int | None

    @staticmethod
    def of(
        network: Callable[..., Any],
        inputs: Mapping[str, Any],
        outputs: Sequence[str],
        values: Mapping[str, Any],
        state: Sequence[Tensor],
        margin: int | None,
    ) -> "Job":
        names = [outputs] if isinstance(outputs, str) else list(outputs)
        if not inputs or not names or len({*inputs, *names}) < len(inputs) + len(names):
            raise InvalidError("a model needs an input and an output, and each plane a name of its own")
        examples = {name: check_picture(f"input {name!r}", tensor).detach() for name, tensor in inputs.items()}
        first = next(iter(examples.values()))
        if margin is not None and not 0 <= 2 * margin < min(first.shape[2:]):
            raise InvalidError(f"a margin of {margin} leaves nothing of a {first.shape[3]}x{first.shape[2]} tile")
        changing = [*state, *(network.buffers() if isinstance(network, torch.nn.Module) else ())]
        numbers = {name: _check_value(name, value, first.device) for name, value in values.items()}
        return Job(
            network, examples, names, numbers, [(tensor, tensor.clone()) for tensor in changing], margin
        )._tried()

    def _tried(self) -> "Job":
        """Runs the network once, to learn what it changes and to refuse what no file can hold."""
        versions = [tensor._version for tensor, _ in self.state]
        generators = self._generators()
        try:
            with torch.no_grad():
                self.call(*self.examples())
            changed = [pair for pair, old in zip(self.state, versions, strict=True) if pair[0]._version != old]
        finally:
            self.restore_state()
        if not all(map(torch.equal, generators, self._generators())):
            raise InvalidError("the network draws random numbers; call .eval() on it, or pass the noise as an input")
        if changed and self.margin is not None:
            raise InvalidError(
                "the network has state, which tiles cannot share; leave out margin, or call .eval() on it"
            )
        return replace(self, state=changed)

    def _generators(self) -> list[Tensor]:
        return [torch.get_rng_state(), *([torch.cuda.get_rng_state(self.device)] if self.device.type == "cuda" else [])]

    def noise(self, generator: torch.Generator, frame: int) -> list[Tensor]:
        """New inputs in the examples' ranges, or from 0 to 1 where one has none, and values that change with the frame."""

        def like(example: Tensor) -> Tensor:
            low, high = (float(end) for end in example.float().nan_to_num(0.0, 0.0, 0.0).aminmax())
            return torch.empty_like(example).uniform_(*((low, high) if low < high else (0, 1)), generator=generator)

        return [*map(like, self.inputs.values()), *(value * (1 - frame / 8) for value in self.values.values())]

    @property
    def device(self) -> torch.device:
        return next(iter(self.inputs.values())).device

    @property
    def size(self) -> tuple[int, int]:
        height, width = next(iter(self.inputs.values())).shape[2:]
        return width, height

    def at_size(self, size: tuple[int, int]) -> "Job":
        def resized(example: Tensor) -> Tensor:
            if example.shape[2:] == (1, 1):
                return example
            sides = zip(example.shape[2:], size[::-1], self.size[::-1], strict=True)
            return torch.nn.functional.interpolate(example, [-(-side * new // old) for side, new, old in sides])

        return replace(self, inputs={name: resized(example) for name, example in self.inputs.items()})

    def channels_last(self) -> "Job":
        """The order of a texture, and the fastest for a convolution. A network that takes views may refuse it."""
        inputs = {name: tensor.contiguous(memory_format=torch.channels_last) for name, tensor in self.inputs.items()}
        try:
            (job := replace(self, inputs=inputs)).call(*job.examples())
        except RuntimeError:
            return self
        finally:
            self.restore_state()
        return job

    def examples(self) -> list[Tensor]:
        """Copies of the inputs and the values, in the same memory formats."""
        return [tensor.clone() for tensor in (*self.inputs.values(), *self.values.values())]

    def in_order(self, result: Any) -> list[Any]:
        if isinstance(result, Mapping) and all(name in result for name in self.outputs):
            return [result[name] for name in self.outputs]
        return list(result) if isinstance(result, (list, tuple)) else [result]

    def results(self, *arguments: Tensor) -> list[Tensor]:
        return self.in_order(self.network(*arguments))

    def call(self, *arguments: Tensor) -> list[Tensor]:
        """The results, checked."""
        results = self.results(*arguments)
        if len(results) != len(self.outputs):
            raise InvalidError(f"the network returns {len(results)} results, and outputs names {len(self.outputs)}")
        return [check_picture(f"output {name!r}", result) for name, result in zip(self.outputs, results, strict=True)]

    def restore_state(self) -> None:
        with torch.no_grad():
            for tensor, saved in self.state:
                tensor.copy_(saved)
