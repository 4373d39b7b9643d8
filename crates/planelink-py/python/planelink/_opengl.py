"""`planelink.OpenGL`."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, final

from ._errors import InvalidError
from ._native import _OpenGL

if TYPE_CHECKING:
    from types import TracebackType

    from ._native import _SupportsDLPack

Names = SupportsIndex | Iterable[SupportsIndex]
Rect = tuple[int, int, int, int]


class _Part(NamedTuple):
    is_framebuffer: bool
    number: int
    layer: int
    depth: bool
    rect: Rect | None
    flip: bool


def _part(is_framebuffer: bool, number: int, layer: int, depth: bool, rect: Rect | None, flip: bool) -> _Part:
    if rect is not None and len(rect) != 4:
        raise InvalidError(f"rect is (x, y, width, height), not {rect!r}")
    if not all(0 <= value < 1 << 31 for value in (number, layer, *(rect or ()))):
        raise InvalidError("a mip level, a layer, an attachment and a rectangle count from 0")
    return _Part(is_framebuffer, number, layer, bool(depth), rect, bool(flip))


def _is_batch(names: Names) -> bool:
    return isinstance(names, Iterable) and getattr(names, "ndim", 1) > 0


def _each(names: Any) -> Iterator[int]:
    for name in names if _is_batch(names) else [names]:
        if not isinstance(name, SupportsIndex):
            raise TypeError(f"an OpenGL name is an integer, such as moderngl's `glo`, not {type(name).__name__}")
        if not 0 <= operator.index(name) < 1 << 32:
            raise InvalidError(f"{name} is not an OpenGL name")
        yield operator.index(name)


@final
class OpenGL:
    """Reads the current OpenGL context's images as arrays, and writes arrays to them.

    That context must be current for every call, and each leaves its state as it was.

    route: "registration", "shared" or "host". The default is the first that works.
    stream: the handle of the stream that you work on, if not the default one. It must outlive this and its arrays.
    """

    __module__ = "planelink"

    def __init__(self, *, route: str | None = None, stream: int | None = None) -> None:
        self._native = _OpenGL(route and route.strip().lower(), stream)

    @property
    def route(self) -> str:
        """How pictures travel: "registration", "shared" or "host"."""
        return self._native.route

    @property
    def device(self) -> str:
        """Where the arrays are: "cpu", or a GPU such as "cuda:0"."""
        return self._native.device

    def explain(self) -> str:
        """The route, and why no faster one will do."""
        reasons = (f"\n  not {route}: {reason}" for route, reason in self._native.passed_over)
        return f"{self.route} (arrays on {self.device}){''.join(reasons)}"

    def read(
        self,
        texture: Names,
        *,
        flip: bool = False,
        dtype: object = None,
        planar: bool = False,
        nchw: object = None,
        rect: Rect | None = None,
        mip_level: int = 0,
        layer: int = 0,
    ) -> Any:
        """Copies a texture to a new array of height × width × channels, whose bottom row comes first.

        It is a `planelink.Array` on a GPU, and otherwise NumPy's. Several names give a batch.

        flip: the top row comes first.
        dtype: a type to convert to, in place of the texture's own.
        planar: channels × height × width.
        nchw: True, "float32" or "float16", for a 1 × channels × height × width tensor from 0 to 1, without alpha.
        rect: (x, y, width, height), from the bottom left corner.
        """
        part = _part(False, mip_level, layer, False, rect, flip)
        return self._native.read(_each(texture), _is_batch(texture), part, dtype, planar, nchw)

    def read_framebuffer(
        self,
        framebuffer: Names = 0,
        *,
        depth: bool = False,
        attachment: int = 0,
        flip: bool = False,
        dtype: object = None,
        planar: bool = False,
        nchw: object = None,
        rect: Rect | None = None,
    ) -> Any:
        """The same for a framebuffer's colour attachment, or its depth. Of the default one, 0, it takes the viewport."""
        part = _part(True, attachment, 0, depth, rect, flip)
        return self._native.read(_each(framebuffer), _is_batch(framebuffer), part, dtype, planar, nchw)

    def write(
        self,
        texture: Names,
        array: _SupportsDLPack,
        *,
        flip: bool = False,
        keep_alpha: bool = True,
        rect: Rect | None = None,
        mip_level: int = 0,
        layer: int = 0,
    ) -> None:
        """Copies an array of any strides and type to a texture: HW, HWC or CHW, or a batch for several names.

        keep_alpha: where the array has no alpha, whether the texture keeps its own or gets 1.
        """
        self._native.write(list(_each(texture)), array, _part(False, mip_level, layer, False, rect, flip), keep_alpha)

    def write_framebuffer(
        self,
        framebuffer: Names,
        array: _SupportsDLPack,
        *,
        attachment: int = 0,
        flip: bool = False,
        keep_alpha: bool = True,
        rect: Rect | None = None,
    ) -> None:
        """The same for a framebuffer's colour attachment. Of the default one, 0, it fills the viewport."""
        part = _part(True, attachment, 0, False, rect, flip)
        self._native.write(list(_each(framebuffer)), array, part, keep_alpha)

    def close(self) -> None:
        """Frees what it has in the context, if that is current. The arrays that it gave stay valid."""
        self._native.close()

    def __enter__(self) -> OpenGL:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None, /
    ) -> None:
        self.close()
