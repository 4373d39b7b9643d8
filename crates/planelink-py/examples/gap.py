"""Times the reference frame of `planelink bench frame` with PyTorch doing the work.

python gap.py [ARGUMENT OF THE BENCHMARK...]
"""

import gc
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable

import planelink
import torch

Model = Callable[[planelink.Frame], None]
SCALE = 3
# As in the benchmark, the first of every so many frames warm up.
WARM_UP_SHARE = 8


def tensor_copy(link: planelink.Link) -> Model:
    """The least that writes the whole output, so that the gap is the link's own."""
    source = torch.rand(link.planes["output"].shape, dtype=torch.float16, device=link.device)

    def model(frame: planelink.Frame) -> None:
        torch.from_dlpack(frame["colour"])
        torch.from_dlpack(frame["output"]).copy_(source)

    return model


def reference(link: planelink.Link) -> Model:
    """What the benchmark's own kernel computes, so that the benchmark can check every frame."""
    rows, columns = (torch.arange(side, device=link.device) // SCALE for side in link.planes["output"].shape[:2])

    def model(frame: planelink.Frame) -> None:
        colour, depth, motion, output = (torch.from_dlpack(frame[name]) for name in frame)
        colour, depth = (small[rows[:, None], columns] for small in (colour, depth.half()))
        torch.add(colour[..., :2], motion, out=output[..., :2])
        torch.add(colour[..., 2:], depth, out=output[..., 2:])

    return model


def count_collections() -> int:
    return sum(generation["collections"] for generation in gc.get_stats())


def measure(build: Callable[[planelink.Link], Model], arguments: list[str]) -> None:
    name = f"gap-{os.getpid()}"
    command = ["planelink", "bench", "frame", "--publish", name, "--json", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as bench:
        try:
            with planelink.connect(name, timeout=60) as link:
                model = build(link)
                collections, host_us = count_collections(), []
                for frame in link:
                    started = time.perf_counter()
                    model(frame)
                    frame.release()
                    host_us.append((time.perf_counter() - started) * 1e6)
                collections = count_collections() - collections
            results = json.loads(bench.communicate()[0])
        finally:
            bench.kill()
    if bench.returncode != 0:
        sys.exit(f"the benchmark failed: {results}")
    (timed,) = results["routes"]
    print(
        f"{build.__name__:12} gap {timed['gap_us']['median']:.0f} µs, p99 {timed['gap_us']['p99']:.0f} µs, "
        f"period {timed['period_us']:.0f} µs, renderer's CPU {timed['cpu_us']:.0f} µs, {timed['wrong_frames']} wrong "
        f"of {results['frames']} ({results['graphics_device']}, {results['graphics_driver']})"
    )
    # A frame whose work is queued after its inputs are drawn has that delay in its gap.
    host_us = sorted(host_us[len(host_us) // WARM_UP_SHARE :])
    print(
        f"{'':12} Python's time in a frame {host_us[len(host_us) // 2]:.0f} µs, "
        f"p99 {host_us[len(host_us) * 99 // 100]:.0f} µs, {collections} garbage collections"
    )


if __name__ == "__main__":
    given = ["--route", "buffer+semaphore", *sys.argv[1:]]
    measure(tensor_copy, ["--unchecked", *given])
    measure(reference, given)
