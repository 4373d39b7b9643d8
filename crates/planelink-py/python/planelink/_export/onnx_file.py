"""Writes a network as ONNX through PyTorch's exporter, and compares the file with PyTorch."""

import contextlib
import io
import json
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .._errors import Error, InvalidError, UnavailableError
from .._native import _Model
from .job import Job

try:
    import onnx
    import onnxruntime
    import onnxscript  # noqa: F401
except ImportError as missing:
    _MISSING: str | None = missing.name
else:
    _MISSING = None

OPSET = 20
FRAMES = 3
# ONNX Runtime rounds in another order. This is a share of an output's root mean square, for floats and for halves.
TOLERANCE = {torch.float32: 0.003, torch.float16: 0.03}


class CannotHoldError(Error):
    """ONNX cannot hold the network, or planelink cannot run what it became."""


class _Replacing(TorchFunctionMode):
    """Has every PyTorch function take other tensors in the place of some."""

    def __init__(self, others: dict[int, Tensor]) -> None:
        super().__init__()
        self.others = others

    def _replaced(self, thing: Any) -> Any:
        if type(thing) in (list, tuple):
            return type(thing)(map(self._replaced, thing))
        return self.others.get(id(thing), thing)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*self._replaced(args), **{name: self._replaced(given) for name, given in (kwargs or {}).items()})


class _Stateless(torch.nn.Module):
    """The network with its state as further inputs and outputs."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self.network = job.network if isinstance(job.network, torch.nn.Module) else None
        self.buffer_names = {id(buffer): name for name, buffer in self.network.named_buffers()} if self.network else {}
        self.training = False

    def forward(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        job, count = self.job, len(self.job.inputs) + len(self.job.values)
        state = {id(tensor): given.clone() for (tensor, _), given in zip(job.state, arguments[count:], strict=True)}
        buffers = {self.buffer_names[key]: tensor for key, tensor in state.items() if key in self.buffer_names}
        with _Replacing(state) if len(buffers) < len(state) else contextlib.nullcontext():
            if self.network and buffers:
                results = job.in_order(torch.func.functional_call(self.network, buffers, arguments[:count]))
            else:
                results = job.results(*arguments[:count])
        return (*(result.clone() for result in results), *state.values())


def _names(job: Job) -> tuple[list[str], list[str]]:
    state = [f"state{number}" for number in range(len(job.state))]
    return [*job.inputs, *job.values, *state], [*job.outputs, *(f"{name}_next" for name in state)]


def _follows_frame(state: Tensor) -> bool:
    """State that is like a picture and starts the same all over can take any size."""
    return state.dim() >= 3 and min(state.shape[-2:]) > 1 and bool((state == state.flatten()[0]).all())


def _start(job: Job, size: tuple[int, int]) -> list[Tensor]:
    def at_size(state: Tensor) -> Tensor:
        sides = (
            -(-side * new // old) for side, new, old in zip(state.shape[-2:], size[::-1], job.size[::-1], strict=True)
        )
        return state.new_full((*state.shape[:-2], *sides), state.flatten()[0].item())

    return [at_size(saved) if _follows_frame(saved) else saved.clone() for _, saved in job.state]


def _exported(job: Job, takes_any_size: bool) -> "onnx.ModelProto":
    inputs, outputs = _names(job)
    arguments = (*(example.contiguous() for example in job.examples()), *_start(job, job.size))
    are_free = [takes_any_size] * len(job.inputs) + [False] * len(job.values)
    are_free += [takes_any_size and _follows_frame(saved) for _, saved in job.state]
    free = [
        {axis: torch.export.Dim.AUTO for axis in range(tensor.dim())[-2:] if is_free and tensor.shape[axis] > 1}
        for tensor, is_free in zip(arguments, are_free, strict=True)
    ]
    with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            _Stateless(job),
            arguments,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=(tuple(free),) if takes_any_size else None,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    return program.model_proto


def _difference(job: Job, model: "onnx.ModelProto", size: tuple[int, int]) -> float:
    """The largest over a few frames, or infinity if any result is too far off."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    sized, count, largest = job.at_size(size), len(job.outputs), 0.0
    theirs = _start(job, size)
    ours, generator = [state.cpu().numpy() for state in theirs], torch.Generator(job.device).manual_seed(0)
    job.restore_state()
    for frame in range(FRAMES if job.state else 1):
        arguments = sized.noise(generator, frame)
        # At its own size the network itself is the judge, which also finds state that was not declared.
        wanted = (
            job.call(*(tensor.clone() for tensor in arguments))
            if size == job.size
            else _Stateless(job)(*arguments, *theirs)
        )
        given = dict(
            zip(_names(job)[0], [*(tensor.contiguous().cpu().numpy() for tensor in arguments), *ours], strict=True)
        )
        found = session.run(None, {port.name: given[port.name] for port in session.get_inputs()})
        theirs, ours = list(wanted[count:]), found[count:]
        for one, other in zip(wanted[:count], found, strict=False):
            if one.shape != other.shape:
                return float("inf")
            error = (one.cpu().float() - torch.from_numpy(other).float()).nan_to_num(0.0, 0.0, 0.0)
            tolerance = max(TOLERANCE[tensor.dtype] for tensor in (one, *job.inputs.values()))
            is_near = error.norm() <= tolerance * one.float().nan_to_num(0.0, 0.0, 0.0).norm().cpu()
            largest = max(largest, float(error.abs().max()) if is_near else float("inf"))
    return largest


def _holds_elsewhere(job: Job, model: "onnx.ModelProto", sizes: Sequence[tuple[int, int]]) -> bool:
    try:
        return all(
            _difference(job, model, size) < float("inf") for size in sizes or [(job.size[0] + 64, job.size[1] + 128)]
        )
    except Exception:  # noqa: BLE001
        # PyTorch or ONNX Runtime refused the size.
        return False


def finished(model: "onnx.ModelProto", facts: dict[str, Any]) -> bytes:
    """The file, with what planelink is to know of it. It is an error if planelink cannot open that."""
    kept = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, kept | {"planelink": json.dumps(facts)})
    for node in model.graph.node:
        # PyTorch leaves the paths and lines of the network's source here.
        del node.metadata_props[:]
    contents = model.SerializeToString()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "network")).write_bytes(contents)
        try:
            _Model.open(path)
        except Error as error:
            raise CannotHoldError(f"planelink cannot run its ONNX: {str(error).removeprefix(f'{path}: ')}") from error
    return contents


def make(job: Job, sizes: Sequence[tuple[int, int]], say: Callable[[str], None]) -> tuple[bytes, str]:
    """The file, and a report."""
    if _MISSING:
        raise UnavailableError(f"export lacks the package {_MISSING}: pip install onnx onnxscript onnxruntime")
    say("writing ONNX")
    with torch.no_grad():
        for takes_any_size in True, False:
            try:
                model = _exported(job, takes_any_size)
                error = _difference(job, model, job.size)
                break
            except Exception as failure:
                job.restore_state()
                if not takes_any_size:
                    cause = " ".join(str(failure.__cause__ or failure).split())[:300]
                    raise CannotHoldError(f"ONNX cannot hold the network: {cause}") from failure
        if error == float("inf"):
            raise InvalidError(
                "the network's ONNX gives other results than the network. State must be a buffer or in `state`, and be "
                "changed in place, as by copy_; and nothing may depend on a Python value that changes"
            )
        has_one_size = not (
            takes_any_size and _holds_elsewhere(job, model, [size for size in sizes if size != job.size])
        )
    state = dict(
        zip(_names(job)[0][len(job.inputs) + len(job.values) :], (saved for _, saved in job.state), strict=True)
    )
    for name, saved in state.items():
        if not _follows_frame(saved):
            model.graph.initializer.append(onnx.numpy_helper.from_array(saved.cpu().numpy(), name))
    shapes = {name: list(tensor.shape) for name, tensor in (job.inputs | state).items()}
    values = {name: value.flatten().tolist() for name, value in job.values.items()}
    values |= {name: saved.flatten()[:1].tolist() for name, saved in state.items() if _follows_frame(saved)}
    contents = finished(model, {"shapes": shapes, "values": values, "margin": job.margin, "has_one_size": has_one_size})
    sizing = "{}x{} alone, to which other frames are scaled".format(*job.size) if has_one_size else "any size"
    return contents, f"ONNX for any GPU and {sizing}; at most {error:.2g} from PyTorch"
