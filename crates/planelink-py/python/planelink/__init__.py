"""Serves the frames of a renderer that has published its link, with no copy.

For example:

    with planelink.connect("demo") as link:
        for frame in link:
            colour = torch.from_dlpack(frame["colour"])
            torch.from_dlpack(frame["output"]).copy_(model(colour))

`export` records a PyTorch network to a file, which runs inside the frame with no Python.
"""

from ._errors import BusyError, DisconnectedError, Error, InvalidError, TimeoutError, UnavailableError
from ._export import export
from ._native import Frame, Link, Plane, PlaneInfo, __version__, connect

__all__ = [
    "BusyError",
    "DisconnectedError",
    "Error",
    "Frame",
    "InvalidError",
    "Link",
    "Plane",
    "PlaneInfo",
    "TimeoutError",
    "UnavailableError",
    "__version__",
    "connect",
    "export",
]
