"""`planelink.imshow`, and what becomes of windows when the program ends."""

from __future__ import annotations

import atexit
import contextlib
import sys
import weakref
from typing import TYPE_CHECKING

from ._native import Window

if TYPE_CHECKING:
    from ._native import _SupportsDLPack

# Each window adds itself.
OPEN: weakref.WeakSet[Window] = weakref.WeakSet()
_by_title: dict[str, Window] = {}


def imshow(array: _SupportsDLPack, title: str = "planelink", *, flip: bool = False) -> Window:
    """Shows an array in the window with this title, which it opens if need be, and returns that without waiting.

    A script that ends stays until these windows are closed. `Window.show` says which arrays it takes.
    """
    if title in _by_title and not _by_title[title].closed:
        _by_title[title].show(array, flip=flip)
        return _by_title[title]
    window = Window(title)
    window.show(array, flip=flip)
    _by_title[title] = window
    return window


@atexit.register
def _finish() -> None:
    is_script = not hasattr(sys, "ps1") and not hasattr(sys, "last_value") and "ipykernel" not in sys.modules
    with contextlib.suppress(KeyboardInterrupt):
        while is_script and _by_title:
            _by_title.popitem()[1].wait()
    for window in list(OPEN):
        window.close()
