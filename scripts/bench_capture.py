#!/usr/bin/env python3
"""Measures capture and replay on an NVIDIA GPU. Needs `planelink`, `nvcc` and `ncu` on PATH.

scripts/bench_capture.py
"""

import csv
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "crates/planelink-cli/tests/cli/capture/programs/runtime.cu"
ROUNDS = 3


def run(folder: str, line: str) -> str:
    return subprocess.run(line.split(), cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def launch_cost(folder: str) -> None:
    ways = {
        "alone": "",
        "left out by --kernel": "planelink capture -qfo c --kernel none --",
        "left out by --skip": "planelink capture -qfo c --skip 1000000 --",
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, prefix in ways.items():
            times[name] += map(float, run(folder, f"{prefix} ./runtime time-launches").split())
    for name, seconds in times.items():
        print(f"a launch {name}: {statistics.median(seconds) * 1e6:.2f} µs")


def saving_speed(folder: str) -> None:
    speeds = []
    for _ in range(ROUNDS):
        seconds = float(run(folder, "planelink capture -qfo c --kernel use_weights -- ./runtime time-saving"))
        speeds.append(2**31 / seconds / 1e9)
        Path(folder, "c").unlink()
    print("2 GiB of random data, read before and after:", ", ".join(f"{speed:.2f}" for speed in speeds), "GB/s")


def replay_times(folder: str) -> None:
    run(folder, "planelink capture -qfo c -- ./runtime time-kernels")
    launches = json.loads(run(folder, "planelink replay c --repeat 5 --json"))["launches"]
    options = "--cache-control none --clock-control none --metrics gpu__time_duration.sum --print-units base --csv"
    lines = run(folder, f"ncu {options} ./runtime time-kernels").splitlines()
    rows = csv.DictReader(line for line in lines if line.startswith('"'))
    for launch, row in zip(launches, rows, strict=True):
        ours, theirs = launch["time_us"]["median"], float(row["Metric Value"].replace(",", "")) / 1000
        print(f"{launch['kernel']}: replay {ours:.1f} µs, Nsight Compute {theirs:.1f} µs, {ours / theirs - 1:+.1%}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["nvcc", "-arch=sm_90", SOURCE, "-o", "runtime", "-lcuda"], cwd=folder, check=True)
        launch_cost(folder)
        saving_speed(folder)
        replay_times(folder)


if __name__ == "__main__":
    main()
