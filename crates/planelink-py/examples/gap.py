"""Times the reference frame of `planelink bench frame` with PyTorch doing the work.

python gap.py [ARGUMENT OF THE BENCHMARK...]
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable

import planelink
import torch

Model = Callable[[planelink.Frame], None]
SCALE = 3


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


def measure(build: Callable[[planelink.Link], Model], arguments: list[str]) -> None:
    name = f"gap-{os.getpid()}"
    command = ["planelink", "bench", "frame", "--route", "buffer+semaphore", "--publish", name, "--json", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as bench:
        try:
            with planelink.connect(name) as link:
                model = build(link)
                for frame in link:
                    model(frame)
            results = json.loads(bench.communicate()[0])
        finally:
            bench.kill()
    if bench.returncode != 0:
        sys.exit(f"the benchmark failed: {results}")
    (timed,) = results["routes"]
    print(
        f"{build.__name__:12} gap {timed['gap_us']['median']:.0f} µs, p99 {timed['gap_us']['p99']:.0f} µs, "
        f"period {timed['period_us']:.0f} µs, renderer's CPU {timed['cpu_us']:.0f} µs, {timed['wrong_frames']} wrong "
        f"of {results['frames']} ({results['device']}, {results['driver']})"
    )


if __name__ == "__main__":
    measure(tensor_copy, ["--unchecked", *sys.argv[1:]])
    measure(reference, sys.argv[1:])
