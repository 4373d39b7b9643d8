"""Compiles a network in each way that is worth trying, keeps the fastest, and writes the file."""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import torch
from torch._dynamo.exc import BackendCompilerFailed

from .._errors import InvalidError
from . import Tuning, compiler
from .check import Verdict, check
from .job import Job
from .nodes import Launch
from .program import REGIONS, Program, assemble, build
from .record import record

# Shared memory costs more inline than on a stream, where the compiler times its candidates. So it is given several
# limits, and the results are timed inline.
SHARED_LIMITS = (24 << 10, 16 << 10, 12 << 10)


@dataclass
class Candidate:
    size: tuple[int, int]
    program: Program
    verdict: Verdict
    most_shared_bytes: int

    def time(self, route: str) -> float:
        return self.program.fields[f"{route}_us"] or float("inf")


def _attempt(
    job: Job, tune: Tuning, most_shared_bytes: int | None, cache: str, say: Callable[[str], None]
) -> Candidate:
    job = job if tune == "none" else job.channels_last()
    shuffles = [1] * len(job.outputs) if tune == "none" else job.shuffles()
    plain = job.unshuffled(shuffles)
    compiled = compiler.compiled(plain, max(shuffles) > 1, most_shared_bytes, cache, say)
    with nullcontext(plain) if tune == "none" else compiled as network:
        recording = record(job, network, shuffles)
        program = build(job, recording)
        used = max((step.shared_bytes for step, _ in recording.steps if isinstance(step, Launch)), default=0)
        return Candidate(job.size, program, check(job, recording, program), used)


def _for_inline(job: Job, cache: str, say: Callable[[str], None]) -> list[Candidate]:
    found: list[Candidate] = []
    for limit in SHARED_LIMITS:
        if found and (found[-1].most_shared_bytes <= limit or found[-1].verdict.obstacle):
            continue
        say(f"compiling with Triton alone, within {limit >> 10} KiB of shared memory")
        try:
            found.append(_attempt(job, "inline", limit, cache, say))
        except BackendCompilerFailed as error:
            say(f"Triton alone cannot do it: {' '.join(str(error.inner_exception).split())[:300]}")
            break
        say(found[-1].verdict.obstacle or f"{found[-1].time('inline'):.0f} µs inline")
    return sorted(found, key=lambda candidate: candidate.time("inline"))[:1]


def _best(job: Job, tune: Tuning, cache: str, say: Callable[[str], None]) -> list[Candidate]:
    tried = _for_inline(job, cache, say) if tune in ("inline", "both") else []
    kept = [candidate for candidate in tried if not candidate.verdict.obstacle]
    if tune != "inline" or not kept:
        say("recording PyTorch's own kernels" if tune == "none" else "compiling for a stream")
        kept.append(_attempt(job, tune, None, cache, say))
    return kept


def _report(candidate: Candidate) -> str:
    fields, (width, height) = candidate.program.fields, candidate.size
    inline = (
        f"not inline, as {candidate.verdict.obstacle}"
        if candidate.verdict.obstacle
        else f"{fields['inline_us']:.0f} µs inline"
    )
    cards = f"sm_{fields['architecture']}" + (" and later" if fields["portable"] else " alone")
    return (
        f"{width}x{height}: {inline}; {fields['stream_us']:.0f} µs on a stream\n"
        f"  {len(fields['steps'])} steps in {sum(fields[region]['bytes'] for region in REGIONS) / 2**20:.1f} MiB, for {cards}; "
        f"at most {candidate.verdict.error:.2g} from PyTorch"
    )


def run(job: Job, path: str | os.PathLike[str], sizes: Sequence[tuple[int, int]], tune: Tuning, quiet: bool) -> None:
    target, started = Path(path), time.monotonic()
    if tune not in get_args(Tuning):
        raise InvalidError(f"tune is {tune!r}, and not one of {get_args(Tuning)}")
    if target.is_dir() or not os.access(target.parent, os.W_OK):
        raise InvalidError(f"{target} cannot be written: it is a folder, or its own is missing or read-only")

    def say(text: str) -> None:
        if not quiet:
            print(f"planelink: [{time.monotonic() - started:3.0f} s] {text}", file=sys.stderr, flush=True)

    try:
        with (
            torch.no_grad(),
            torch.cuda.device(job.device),
            compiler.shared_cache() as cache,
            warnings.catch_warnings(),
        ):
            # These are about how PyTorch is used here, which the user cannot change.
            warnings.filterwarnings("ignore", "TypedStorage is deprecated|Synchronization debug mode|TensorFloat32")
            jobs = [job, *(job.at_size(size) for size in dict.fromkeys(sizes) if size != job.size)]
            kept = [candidate for own in jobs for candidate in _best(own, tune, cache, say)]
            contents = assemble(job, [candidate.program for candidate in kept]).to_bytes()
    finally:
        job.restore_state()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        (partial := Path(folder, target.name)).write_bytes(contents)
        partial.replace(target)
    if not quiet:
        print(*map(_report, kept), f"wrote {target}, {len(contents) / 1e3:.0f} KB", sep="\n")
