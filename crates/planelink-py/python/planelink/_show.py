"""`planelink.imshow`, and what becomes of windows when the program ends."""

from __future__ import annotations

import atexit
import contextlib
import dis
import sys
import threading
import traceback
import weakref
from typing import TYPE_CHECKING

from ._errors import Error
from ._native import Window

if TYPE_CHECKING:
    from types import FrameType

    from ._native import _SupportsDLPack

# Each window adds itself.
OPEN: weakref.WeakSet[Window] = weakref.WeakSet()
_by_title: dict[str, Window] = {}
# The outermost frame of the main thread. Python tells an exit handler nothing of how the script ended, but this does.
_script: list[FrameType] = []


def imshow(array: _SupportsDLPack, title: str = "planelink", *, flip: bool = False) -> Window:
    """Shows an array in the window with this title, which it opens if need be, and returns that without waiting.

    A script that runs to its end stays until these windows are closed, and one that raises or calls `sys.exit` does
    not. `Window.show` says which arrays it takes.
    """
    if main := sys._current_frames().get(threading.main_thread().ident or 0):
        _script[:] = [frame for frame, _ in traceback.walk_stack(main)][-1:]
    if title in _by_title and not _by_title[title].closed:
        _by_title[title].show(array, flip=flip)
        return _by_title[title]
    window = Window(title)
    window.show(array, flip=flip)
    _by_title[title] = window
    return window


def _has_returned(frame: FrameType) -> bool:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


@atexit.register
def _finish() -> None:
    is_script = not hasattr(sys, "ps1") and "ipykernel" not in sys.modules and all(map(_has_returned, _script))
    with contextlib.suppress(KeyboardInterrupt, Error):
        while is_script and _by_title:
            _by_title.popitem()[1].wait()
    for window in list(OPEN):
        window.close()
