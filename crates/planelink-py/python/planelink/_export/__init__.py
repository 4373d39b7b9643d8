"""Writes a PyTorch network as a model file. Only calling `export` imports PyTorch."""

import importlib.util
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

from .._errors import InvalidError, UnavailableError

Tuning = Literal["inline", "stream", "both", "none"]


def export(
    network: Callable[..., Any],
    path: str | PathLike[str],
    *,
    inputs: Mapping[str, Any],
    outputs: Sequence[str],
    values: Mapping[str, Any] | None = None,
    state: Sequence[Any] = (),
    sizes: Sequence[tuple[int, int]] = (),
    margin: int | None = None,
    tune: Tuning = "inline",
    quiet: bool = False,
) -> None:
    """Makes ONNX or a recording of `network`, checks that against PyTorch, and only then writes it to `path`.

    Args:
        network: A module or a function. It takes the inputs and then the values, in order.
        inputs: Each input plane's name, and an example: 1×C×H×W, with 1 to 4 channels of half or float.
        outputs: A plane's name for each tensor that the network returns.
        values: Small float tensors that each frame brings, such as a jitter. The examples are their defaults.
        state: Tensors that the network changes in place from frame to frame. A module's own buffers need no mention.
        sizes: Further widths and heights of the first input, at which it is checked or recorded.
        margin: How far the network sees, in input pixels. With one, a recording runs at any size.
        tune: "inline" writes ONNX if that can hold the network. The others record a CUDA graph: compiled, or with "none"
            of PyTorch's own kernels.
        quiet: Prints neither progress nor the report.
    """
    if importlib.util.find_spec("torch") is None:
        raise UnavailableError("export needs PyTorch: pip install torch")
    if tune not in get_args(Tuning):
        raise InvalidError(f"tune is {tune!r}, and not one of {get_args(Tuning)}")
    from . import onnx_file
    from .job import Job

    target, started = writable(path), time.monotonic()

    def say(text: str) -> None:
        if not quiet:
            print(f"planelink: [{time.monotonic() - started:3.0f} s] {text}", file=sys.stderr, flush=True)

    job, made = Job.of(network, inputs, outputs, values or {}, state, margin), None
    try:
        if tune == "inline":
            try:
                made = onnx_file.make(job, sizes, say)
            except onnx_file.CannotHoldError as error:
                if job.device.type != "cuda":
                    raise InvalidError(f"{error}; on an NVIDIA GPU it could be recorded instead") from error
                say(f"{error}, so it is recorded")
        if made is None:
            from . import recording

            made = recording.make(job, sizes, tune != "none", say)
    finally:
        job.restore_state()
    contents, report = made
    write(target, contents)
    if not quiet:
        print(report, f"wrote {target}, {len(contents) / 1e3:.0f} KB", sep="\n")


def writable(path: str | PathLike[str]) -> Path:
    target = Path(path)
    if target.is_dir() or not os.access(target.parent, os.W_OK):
        raise InvalidError(f"{target} cannot be written: it is a folder, or its own is missing or read-only")
    return target


def write(target: Path, contents: bytes) -> None:
    """Whole or not at all."""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        (partial := Path(folder, target.name)).write_bytes(contents)
        partial.replace(target)
