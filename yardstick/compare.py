#!/usr/bin/env python3
"""Runs the yardstick and `planelink bench frame` in turn, and holds the medians against the speed targets.

Run it in a folder where `run` has built the yardstick, with `planelink` on PATH:  compare.py [RUNS [CHART.svg]]
"""

import json
import re
import statistics
import subprocess
import sys
from collections import defaultdict

SPARE_US = 1.0
P99_SPARE = 1.1
EXTRA_CPU_US = 25.0
FIELDS = ("gap", "p99", "period", "cpu")

# Our work, route and call, the yardstick's line, and the largest ratio of the median gaps.
TARGETS = (
    ("shader image+inline record", "image inline", 1.1),
    ("shader image+inline submit", "image inline", 2.2),
    ("shader buffer+inline record", "packed inline", 0.90),
    ("kernel image+inline record", "image inline", 1.05),
    ("kernel image+inline submit", "image inline", 2.2),
    ("kernel buffer+inline record", "packed inline", 0.90),
    ("kernel buffer+inline submit", "packed inline", None),
    ("kernel image+semaphore submit", "image gpu", 1.05),
    ("kernel buffer+semaphore submit", "packed gpu", 1.00),
    ("kernel image+worker submit", "image cpu", 1.10),
    ("kernel buffer+worker submit", "packed cpu", 1.10),
    ("kernel host+worker submit", "host cpu", 1.00),
)

Figures = dict[str, float]


def output(*command: str) -> str:
    """Both programs exit with an error if a frame is wrong."""
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(runs: int, chart: list[str]) -> dict[str, Figures]:
    samples: dict[str, list[list[float]]] = defaultdict(list)
    for _ in range(runs):
        for way in [*dict.fromkeys(way for _, way, _ in TARGETS), "buffer cpu"]:
            line = dict(re.findall(r"(gap|p99|period|cpu) +([\d.]+)", output("./handoff", *way.split())))
            samples[way].append([float(line[field]) for field in FIELDS])
        results = json.loads(output("planelink", "bench", "frame", "--json", *chart))
        for row in results["shaders"] + results["routes"]:
            figures = [row["gap_us"]["median"], row["gap_us"]["p99"], row["period_us"], row["cpu_us"]]
            samples[f"{row['work']} {row['route']} {row['call']}"].append(figures)
    return {
        name: {field: statistics.median(row[index] for row in rows) for index, field in enumerate(FIELDS)}
        for name, rows in samples.items()
    }


def misses(name: str, ours: Figures, theirs: Figures, ratio: float, worker_cpu: float) -> list[str]:
    limits = {"gap": ratio * theirs["gap"] + SPARE_US, "cpu": worker_cpu}
    if "worker" not in name:
        limits |= {"p99": ratio * P99_SPARE * theirs["p99"] + SPARE_US, "cpu": theirs["cpu"] + EXTRA_CPU_US}
    return [f"{field} over {limit:.1f}" for field, limit in limits.items() if ours[field] > limit]


def main() -> int:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 5
    medians = measure(runs, ["--plot", sys.argv[2]] if len(sys.argv) > 2 else [])
    print(f"Medians of {runs} runs, in microseconds, as ours / the yardstick's")
    print(f"{'':32}{'':14}" + "".join(f"{field:>17}" for field in FIELDS) + "  ratio")
    missed = False
    for name, way, ratio in TARGETS:
        ours, theirs = medians[name], medians[way]
        faults = misses(name, ours, theirs, ratio, medians["packed gpu"]["cpu"]) if ratio else []
        missed |= bool(faults)
        cells = "".join(f"{f'{ours[field]:.1f} / {theirs[field]:.1f}':>17}" for field in FIELDS)
        print(f"{name:32}{way:14}{cells}  {ours['gap'] / theirs['gap']:.2f}  {', '.join(faults)}")
    print(f"The usual way by hand, `buffer cpu`, has a gap of {medians['buffer cpu']['gap']:.1f}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
