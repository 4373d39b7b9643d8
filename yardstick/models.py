#!/usr/bin/env python3
"""Times networks in planelink and in its peers, and prints a table.

Ours is the gap from RGBA16F textures to textures by `record`. It needs `planelink` on PATH and the package onnx. cuDNN
needs PyTorch and an NVIDIA GPU, and ncnn the package of that name.
"""

import argparse
import json
import multiprocessing
import subprocess
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

import onnx
import peers
from networks import NETWORKS

# Those that ncnn is given.
CHAINS = ("espcn", "small", "sample")


def ours(path: Path, size: peers.Size, frames: int, *options: str) -> float:
    command = ["planelink", "bench", "model", str(path), "--size", "{}x{}".format(*size), "--frames", str(frames)]
    printed = subprocess.run([*command, "--json", *options], check=True, stdout=subprocess.PIPE).stdout
    return float(json.loads(printed)["routes"][0]["gap_us"]["median"])


def serve_cudnn(path: Path, size: peers.Size, pipe: Connection) -> None:
    """All networks compile at once. Each is timed when it is asked to be."""
    microseconds = peers.cudnn_graph(onnx.load(path), size)
    pipe.send(None)
    pipe.recv()
    pipe.send(min(microseconds() for _ in range(3)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="further networks, which are timed at 1280x720")
    parser.add_argument("--peers", nargs="+", choices=["cudnn", "ncnn"], default=["cudnn", "ncnn"])
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide each side by N, for a CPU driver")
    parser.add_argument("--frames", type=int, default=200)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = {Path(folder, f"{name}.onnx"): network.size for name, network in NETWORKS.items()}
        for path in cases:
            onnx.save(NETWORKS[path.stem].model(), path)
        cases |= dict.fromkeys(arguments.files, (1280, 720))
        cases = {path: (size[0] // arguments.shrink, size[1] // arguments.shrink) for path, size in cases.items()}
        pipes, context = {}, multiprocessing.get_context("spawn")
        for path in cases if "cudnn" in arguments.peers else ():
            pipes[path], theirs = context.Pipe()
            context.Process(target=serve_cudnn, args=(path, cases[path], theirs)).start()
            theirs.close()
        for pipe in pipes.values():
            pipe.recv()
        for path, pipe in pipes.items():
            pipe.send(None)
            theirs_us, ours_us = pipe.recv(), ours(path, cases[path], arguments.frames)
            print(
                f"{path.stem:12} ours {ours_us:8.0f} µs   cuDNN {theirs_us:8.0f} µs   {ours_us / theirs_us:.2f}",
                flush=True,
            )
        for path in (path for path in cases if "ncnn" in arguments.peers and path.stem in CHAINS):
            ours_us = ours(path, cases[path], arguments.frames, "--set", "matrices=off")
            theirs_us = peers.ncnn_microseconds(onnx.load(path), cases[path], max(5, arguments.frames // 5))
            print(
                f"{path.stem:12} plain {ours_us:7.0f} µs   ncnn {theirs_us:9.0f} µs   {ours_us / theirs_us:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
