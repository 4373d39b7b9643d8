#!/usr/bin/env python3
"""Times three networks as models, and the same under `torch.compile` through `planelink.connect`:  models.py FOLDER

It exports each model that FOLDER lacks, which takes minutes. The weights are random. It needs an NVIDIA GPU, PyTorch,
the planelink package, and `planelink` on PATH.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import planelink
import torch
from torch.nn import Conv2d, PixelShuffle, ReLU, Sequential
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d

REPLAYS = 200
Tensors = tuple[torch.Tensor, ...]
Network = Callable[..., Tensors]


def tone_curve() -> Network:
    def network(colour: torch.Tensor) -> Tensors:
        bloom = interpolate(avg_pool2d(torch.relu(colour - 0.7), 8), scale_factor=8, mode="bilinear")
        lit = (colour + bloom) / (0.1 + colour.mean())
        return (torch.clamp((2.51 * lit + 0.03) * lit / ((2.43 * lit + 0.59) * lit + 0.14), 0, 1),)

    return network


def convolution(before: int, after: int, side: int = 3) -> torch.nn.Module:
    return Conv2d(before, after, side, padding=side // 2).to("cuda", torch.half, memory_format=torch.channels_last)


def espcn() -> Network:
    layers = Sequential(
        convolution(4, 32, 5), ReLU(), convolution(32, 32), ReLU(), convolution(32, 36), PixelShuffle(3)
    )
    return lambda colour: (layers(colour),)


def unet() -> Network:
    first, last = convolution(8, 32), convolution(32, 8)
    smaller = [convolution(32, 48), convolution(48, 64), convolution(64, 96)]
    larger = [convolution(96 + 64, 64), convolution(64 + 48, 48), convolution(48 + 32, 32)]

    def network(colour: torch.Tensor, albedo: torch.Tensor) -> Tensors:
        levels = [torch.relu(first(torch.cat([colour, albedo], 1)))]
        for layer in smaller:
            levels.append(torch.relu(layer(max_pool2d(levels[-1], 2))))
        features = levels.pop()
        for layer in larger:
            features = torch.relu(layer(torch.cat([interpolate(features, scale_factor=2), levels.pop()], 1)))
        return tuple(last(features).chunk(2, 1))

    return network


@dataclass
class Case:
    build: Callable[[], Network]
    width: int
    height: int
    inputs: tuple[str, ...] = ("colour",)
    outputs: tuple[str, ...] = ("output",)

    def network(self) -> Network:
        """It has the same weights each time, so that the benchmark can compare the routes."""
        torch.manual_seed(0)
        return self.build()

    def examples(self) -> list[torch.Tensor]:
        shape = 1, self.height, self.width, 4
        return [torch.rand(shape, dtype=torch.half, device="cuda").permute(0, 3, 1, 2) for _ in self.inputs]

    def export(self, path: Path) -> None:
        planelink.export(
            self.network(), path, inputs=dict(zip(self.inputs, self.examples(), strict=True)), outputs=self.outputs
        )


CASES = (
    Case(tone_curve, 2560, 1440),
    Case(espcn, 856, 480),
    Case(unet, 856, 480, ("colour", "albedo"), ("output", "rest")),
)


class Graph:
    """The network under `torch.compile` with cuDNN, as a CUDA graph."""

    @torch.no_grad()
    def __init__(self, case: Case) -> None:
        torch.backends.cudnn.benchmark = True
        # The graph holds only the addresses of the weights.
        self.network, self.inputs = torch.compile(case.network(), dynamic=False), case.examples()
        for _ in range(3):
            self.network(*self.inputs)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.outputs = self.network(*self.inputs)

    def microseconds(self) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self.graph.replay()
        start.record()
        for _ in range(REPLAYS):
            self.graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1000 / REPLAYS

    def serve(self, name: str, case: Case) -> None:
        with planelink.connect(name, timeout=60) as link:
            for frame in link:
                for plane, tensor in zip(case.inputs, self.inputs, strict=True):
                    tensor[0].permute(1, 2, 0).copy_(torch.from_dlpack(frame[plane]))
                self.graph.replay()
                for plane, tensor in zip(case.outputs, self.outputs, strict=True):
                    torch.from_dlpack(frame[plane]).copy_(tensor[0].permute(1, 2, 0))


def measure(case: Case, path: Path) -> None:
    graph, name = Graph(case), f"models-{os.getpid()}"
    alone = graph.microseconds()
    command = ["planelink", "bench", "model", str(path), "--publish", name, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as bench:
        try:
            graph.serve(name, case)
            results = json.loads(bench.communicate()[0])
        finally:
            bench.kill()
    print(
        f"{path.stem} on {results['graphics_device']}: {path.stat().st_size / 1e3:.0f} KB; the graph alone {alone:.0f} µs"
    )
    for row in results["routes"]:
        figures = (
            f"gap {row['gap_us']['median']:.0f} µs, CPU {row['cpu_us']:.0f} µs, load {row['load_us'] / 1e3:.0f} ms"
        )
        print(f"  {row['route']:18}{row['call']:9}{figures}")
    if bench.returncode != 0:
        sys.exit("a route failed, or its frame differs from the first route's")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for case in CASES:
        path = Path(sys.argv[1], f"{case.build.__name__}.plmodel")
        if not path.exists():
            case.export(path)
        measure(case, path)


if __name__ == "__main__":
    main()
