"""Serves the frames of a renderer that has published its link, with no copy.

For example:

    with planelink.connect("demo") as link:
        for frame in link:
            colour = torch.from_dlpack(frame["colour"])
            torch.from_dlpack(frame["output"]).copy_(model(colour))

`OpenGL` gives the images of a renderer in this process as arrays, and `imshow` and `Window` put an array on the screen.
`export` records a PyTorch network to a file, which runs inside the frame with no Python.
"""

from ._errors import BusyError, DisconnectedError, Error, InvalidError, TimeoutError, UnavailableError
from ._export import export
from ._native import Array, Frame, Link, Plane, PlaneInfo, Window, __version__, connect
from ._opengl import OpenGL
from ._show import imshow

__all__ = [
    "Array",
    "BusyError",
    "DisconnectedError",
    "Error",
    "Frame",
    "InvalidError",
    "Link",
    "OpenGL",
    "Plane",
    "PlaneInfo",
    "TimeoutError",
    "UnavailableError",
    "Window",
    "__version__",
    "connect",
    "export",
    "imshow",
]
