"""Records a network as a CUDA graph at each size, and checks that and its margin."""

import warnings
from collections.abc import Callable, Sequence

import torch

from .._errors import UnavailableError
from .check import check
from .job import Job
from .margin import check_margin
from .program import REGIONS, Program, assemble, build
from .record import record

# Triton's own launcher keeps each kernel's PTX where it can be found.
OPTIONS = {"freezing": True, "use_static_cuda_launcher": False}


def _one_size(job: Job, compiles: bool) -> tuple[Program, str]:
    job = job.channels_last() if compiles else job
    network = torch.compile(job.results, dynamic=False, options=OPTIONS) if compiles else job.results
    recording = record(job, network)
    program = build(job, recording)
    verdict, fields, (width, height) = check(job, recording, program), program.fields, job.size
    inline = f"not inline, as {verdict.obstacle}" if verdict.obstacle else f"{fields['inline_us']:.0f} µs inline"
    cards = f"sm_{fields['architecture']}" + (" and later" if fields["portable"] else " alone")
    memory = sum(fields[region]["bytes"] for region in REGIONS) / 2**20
    return program, (
        f"{width}x{height}: {inline}; {fields['stream_us']:.0f} µs on a stream\n"
        f"  {len(fields['steps'])} steps in {memory:.1f} MiB, for {cards}; at most {verdict.error:.2g} from PyTorch"
    )


def make(job: Job, sizes: Sequence[tuple[int, int]], compiles: bool, say: Callable[[str], None]) -> tuple[bytes, str]:
    """The file, and a report."""
    if job.device.type != "cuda" or torch.version.cuda is None:
        raise UnavailableError("a recording needs an NVIDIA GPU; move the network and its inputs there with .cuda()")
    with torch.no_grad(), torch.cuda.device(job.device), warnings.catch_warnings():
        # These are about how PyTorch is used here, which the user cannot change.
        warnings.filterwarnings("ignore", "TypedStorage is deprecated|Synchronization debug mode|TensorFloat32")
        if job.margin is not None:
            check_margin(job, job.margin)
        say("compiling for a stream" if compiles else "recording PyTorch's own kernels")
        jobs = [job, *(job.at_size(size) for size in dict.fromkeys(sizes) if size != job.size)]
        programs, reports = zip(*(_one_size(each, compiles) for each in jobs), strict=True)
        return assemble(job, list(programs)).to_bytes(), "\n".join(reports)
