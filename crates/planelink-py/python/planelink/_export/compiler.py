"""Has PyTorch's compiler make kernels that can run inline."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
import torch._inductor.config
from torch._inductor.async_compile import shutdown_compile_workers
from torch._inductor.utils import fresh_cache

from . import convolution
from .code import PORTABLE_ARCHITECTURE

# Triton's own launcher keeps each kernel's PTX where it can be found.
OPTIONS = {"freezing": True, "use_static_cuda_launcher": False}
TRITON_ALONE = {
    "max_autotune": True,
    "force_layout_optimization": True,
    # Padded rows would keep a convolution from loading whole vectors.
    "comprehensive_padding": False,
    "coordinate_descent_tuning": True,
    # A launch costs more inline than on the stream where it would time the two.
    "benchmark_epilogue_fusion": False,
    # An assertion calls into the driver, which an inline kernel cannot.
    "assert_indirect_indexing": False,
    "max_autotune_conv_backends": "TRITON",
    "max_autotune_gemm_backends": "TRITON",
    "autotune_num_choices_displayed": 0,
    "max_autotune_report_choices_stats": False,
}


@contextmanager
def shared_cache() -> Iterator[str]:
    """Where Triton keeps its builds, which every attempt can use again."""
    with tempfile.TemporaryDirectory(prefix="planelink-") as folder:
        yield folder


@contextmanager
def compiled(
    network: Callable[..., Any],
    is_shuffled: bool,
    most_shared_bytes: int | None,
    cache: str,
    say: Callable[[str], None],
) -> Iterator[Callable[..., Any]]:
    """With a limit on shared memory it uses Triton alone, and only what Ampere has. With none, all that PyTorch would."""
    variables, options = {"TRITON_CACHE_DIR": cache}, dict[str, Any](OPTIONS)
    with ExitStack() as stack:
        # The compiler's caches know nothing of the limit, and its workers keep the variables that they started with.
        stack.enter_context(fresh_cache())
        for restart in (torch.compiler.reset, shutdown_compile_workers):
            restart()
            stack.callback(restart)
        if most_shared_bytes is not None:
            variables["TRITON_OVERRIDE_ARCH"] = f"sm{PORTABLE_ARCHITECTURE}"
            options |= {name: value for name, value in TRITON_ALONE.items() if hasattr(torch._inductor.config, name)}
            if is_shuffled:
                # It would keep the last convolution from being fused with what follows. Other networks gain by it.
                options["loop_ordering_after_fusion"] = False
            stack.enter_context(mock.patch("triton.compiler.compiler.max_shared_mem", lambda _: most_shared_bytes))
            stack.enter_context(convolution.replaced(most_shared_bytes, say))
            # It reports each candidate that is over the limit as an error.
            tuner = logging.getLogger("torch._inductor.select_algorithm")
            stack.enter_context(mock.patch.object(tuner, "disabled", True))
        stack.enter_context(mock.patch.dict(os.environ, variables))
        stack.enter_context(torch._inductor.config.patch(options))
        yield torch.compile(network, dynamic=False)
