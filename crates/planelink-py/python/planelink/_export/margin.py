"""Verifies the margin that a user gives for a recording."""

from .._errors import InvalidError
from .job import Job

# Some convolutions round differently when distant pixels change. This is a share of the largest output.
TOLERANCE = 0.004


def check_margin(job: Job, margin: int) -> None:
    """What lies further away than the margin must not change the result, in any direction."""
    wanted = job.call(*job.examples())
    for axis, is_before in (2, True), (2, False), (3, True), (3, False):
        whole, arguments = job.size[3 - axis], job.examples()
        edge = whole // 2 - margin if is_before else (whole + 1) // 2 + margin
        for picture in arguments[: len(job.inputs)]:
            side = picture.shape[axis]
            start, end = (0, edge * side // whole) if is_before else (-(-edge * side // whole), side)
            picture.narrow(axis, start, end - start).mul_(0.25)
        for name, one, other in zip(job.outputs, wanted, job.call(*arguments), strict=True):
            half = one.shape[axis] // 2
            far = (one - other).narrow(axis, -half if is_before else 0, half if half > 1 else one.shape[axis])
            if float(far.abs().max()) > TOLERANCE * float(one.abs().max()):
                raise InvalidError(f"output {name!r} depends on pixels more than {margin} away, so that is no margin")
