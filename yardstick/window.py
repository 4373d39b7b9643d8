#!/usr/bin/env python3
"""Times what `Window.show` costs its caller, for 1920x1080 tensors on a GPU. It needs PyTorch and a display."""

import statistics
import time

import planelink
import torch

CALLS = 2000
# The window's thread then draws several frames while the calls are timed.
PAUSE_SECONDS = 0.0005
FORMS = {
    "HWC bytes, with alpha": ((1080, 1920, 4), torch.uint8),
    "HWC bytes": ((1080, 1920, 3), torch.uint8),
    "NCHW bfloat16": ((1, 3, 1080, 1920), torch.bfloat16),
    "NCHW float": ((1, 3, 1080, 1920), torch.float32),
}


def main() -> None:
    with planelink.Window("yardstick", (960, 540)) as window:
        print(f"{torch.cuda.get_device_name()}; the window is on {window.device}; target: 100 µs or less")
        for name, (shape, dtype) in FORMS.items():
            tensor, times = torch.ones(shape, dtype=dtype, device="cuda"), []
            for _ in range(CALLS):
                start = time.perf_counter()
                window.show(tensor)
                times.append((time.perf_counter() - start) * 1e6)
                while time.perf_counter() - start < PAUSE_SECONDS:
                    pass
            print(
                f"{name:24}median {statistics.median(times):5.0f} µs, 99th percentile {sorted(times)[-CALLS // 100]:5.0f} µs"
            )


if __name__ == "__main__":
    main()
