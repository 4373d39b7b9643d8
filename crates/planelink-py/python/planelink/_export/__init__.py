"""Records a PyTorch network as a model file. Only calling `export` imports PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from .._errors import UnavailableError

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
    """Records `network`, checks the recording against PyTorch, and only then writes it to `path`.

    Args:
        network: A module or function that a CUDA graph can hold. It takes the inputs and then the values, in order.
        inputs: Each input plane's name, and an example: 1×C×H×W on the GPU, with 1 to 4 channels of half or float.
        outputs: A plane's name for each tensor that the network returns.
        values: Small float tensors that each frame brings, such as a jitter. The examples are their defaults.
        state: Tensors that the network changes in place from frame to frame. A module's own buffers need no mention.
        sizes: Further widths and heights of the first input to record. A frame is padded to the best that holds it.
        margin: Lets a frame of any size run in tiles. It is how far, in input pixels, the network sees.
        tune: What to compile for. "inline" falls back to "stream" where it must, and "none" records PyTorch's own kernels.
        quiet: Prints neither progress nor the report.
    """
    try:
        import torch
    except ImportError as error:
        raise UnavailableError(f"export needs PyTorch: {error}") from error
    if not torch.cuda.is_available() or torch.version.cuda is None:
        raise UnavailableError("export needs an NVIDIA GPU, and PyTorch finds none")
    from .job import Job
    from .search import run

    run(Job.of(network, inputs, outputs, values or {}, state, margin), path, sizes, tune, quiet)
