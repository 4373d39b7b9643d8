"""Records a network from an ONNX file or from one that torch.export.save wrote.

For example:

    python -m planelink.export sr.onnx -o sr.plmodel --input colour=3x480x856 --half --margin 8
"""

import argparse
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

from ._errors import Error, InvalidError, UnavailableError
from ._export import Tuning, export


def _numbers(text: str, count: int, form: str) -> list[int]:
    parts = re.split("[x×,]", text.lower().replace(" ", ""))
    if len(parts) == count + 1 == 4 and parts[0] == "1":
        del parts[0]
    if len(parts) != count or not all(part.isdecimal() and 1 <= int(part) <= 1 << 15 for part in parts):
        raise argparse.ArgumentTypeError(f"expected {form}")
    return [int(part) for part in parts]


def _input(text: str) -> tuple[str, list[int]]:
    name, _, shape = text.partition("=")
    return name.strip(), _numbers(shape, 3, "NAME=CxHxW, such as colour=3x480x856")


def _size(text: str) -> tuple[int, int]:
    width, height = _numbers(text, 2, "WxH, such as 1280x720")
    return width, height


def _parser() -> argparse.ArgumentParser:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("python -m planelink.export", description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    add("file", type=Path, help="a .onnx file, which needs the package onnx2torch, or a .pt2 file, whose code is run")
    add("-o", "--output", type=Path, required=True, help="the model to write")
    add("--input", type=_input, action="append", required=True, metavar="NAME=CxHxW", help="each input, in order")
    add("--outputs", nargs="+", default=["output"], metavar="NAME", help="each output, in order (default: output)")
    add("--half", action="store_true", help="compute in half floats, which is about twice as fast")
    add("--size", type=_size, action="append", default=[], metavar="WxH", help="a further size of the first input")
    add("--margin", type=int, metavar="N", help="run any size in tiles; N is how far the network sees, in pixels")
    add("--tune", choices=get_args(Tuning), default="inline", help="what to compile for (default: inline)")
    return parser


def _load(path: Path) -> Any:
    try:
        import torch.export.passes

        if path.suffix.lower() != ".onnx":
            return torch.export.passes.move_to_device_pass(torch.export.load(path), "cuda").module()
        import onnx2torch

        return onnx2torch.convert(path).eval().cuda()
    except ImportError as error:
        raise UnavailableError(f"reading {path} needs a package: pip install {error.name}") from error
    except Exception as error:
        raise InvalidError(f"{path} cannot be loaded on the GPU: {error}") from error


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    if not arguments.file.is_file():
        parser.error(f"{arguments.file} is not a file")
    if arguments.output.exists() and arguments.output.samefile(arguments.file):
        parser.error("the model would replace the network's own file")
    try:
        network = _load(arguments.file)
        import torch

        network = network.half() if arguments.half else network
        element = next((own.dtype for own in network.parameters()), torch.float16 if arguments.half else torch.float32)
        inputs = {name: torch.rand(1, *shape, device="cuda", dtype=element) for name, shape in arguments.input}
        options = {"sizes": arguments.size, "margin": arguments.margin, "tune": arguments.tune}
        export(network, arguments.output, inputs=inputs, outputs=arguments.outputs, **options)
    except Error as error:
        sys.exit(f"error: {error}")


class _Callable(ModuleType):
    """Importing this module puts it in the place of the function `planelink.export`, so it must serve as that too."""

    __call__ = staticmethod(export)


if __name__ == "__main__":
    main()
else:
    sys.modules[__name__].__class__ = _Callable
