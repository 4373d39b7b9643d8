"""Makes a model of a file that torch.export.save wrote, or gives an ONNX file's planes their names.

For example:

    python -m planelink.export sr.pt2 -o sr.onnx --input colour=3x480x856
"""

import argparse
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

from ._errors import Error, InvalidError, UnavailableError
from ._export import Tuning, export, writable, write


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
    add(
        "file", type=Path, help="a .pt2 file, whose code is run, or a .onnx file, which needs onnx2torch to be recorded"
    )
    add("-o", "--output", type=Path, required=True, help="the model to write")
    add("--input", type=_input, action="append", required=True, metavar="NAME=CxHxW", help="each input, in order")
    add("--outputs", nargs="+", default=["output"], metavar="NAME", help="each output, in order (default: output)")
    add("--half", action="store_true", help="make the network one of half floats")
    add("--size", type=_size, action="append", default=[], metavar="WxH", help="a further size of the first input")
    add("--margin", type=int, metavar="N", help="how far the network sees, in pixels")
    add(
        "--tune",
        choices=get_args(Tuning),
        default="inline",
        help="inline writes ONNX, and the others record a CUDA graph (default: inline)",
    )
    return parser


def _load(path: Path) -> tuple[Any, str]:
    """The network, and the device that it is on."""
    try:
        import torch.export.passes

        device = "cuda" if torch.cuda.is_available() else "cpu"
        if path.suffix.lower() != ".onnx":
            return torch.export.passes.move_to_device_pass(torch.export.load(path), device).module(), device
        import onnx2torch

        return onnx2torch.convert(path).eval().to(device), device
    except ImportError as error:
        raise UnavailableError(f"reading {path} needs a package: pip install {error.name}") from error
    except Exception as error:
        raise InvalidError(f"{path} cannot be loaded: {error}") from error


def _rename(arguments: argparse.Namespace) -> None:
    """An ONNX file runs as it is. This gives it what a network that is exported has."""
    try:
        import onnx

        from ._export.onnx_file import finished

        model = onnx.load(arguments.file)
    except ImportError as error:
        raise UnavailableError(f"reading {arguments.file} needs a package: pip install {error.name}") from error
    except Exception as error:
        raise InvalidError(f"{arguments.file} cannot be loaded: {error}") from error
    graph, shapes = model.graph, {name: [1, *shape] for name, shape in arguments.input}
    inputs = [port for port in graph.input if all(port.name != constant.name for constant in graph.initializer)]
    if (len(inputs), len(graph.output)) != (len(shapes), len(arguments.outputs)):
        raise InvalidError(f"{arguments.file} has {len(inputs)} inputs and {len(graph.output)} outputs; name each")
    names = dict(zip((port.name for port in (*inputs, *graph.output)), (*shapes, *arguments.outputs), strict=True))
    names = {name: f"{name}'" for name in names.values()} | names
    for port in (*inputs, *graph.output):
        port.name = names[port.name]
    for tensors in (part for node in graph.node for part in (node.input, node.output)):
        tensors[:] = [names.get(name, name) for name in tensors]
    write(writable(arguments.output), finished(model, {"shapes": shapes, "margin": arguments.margin}))
    print(f"wrote {arguments.output}")


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    if not arguments.file.is_file():
        parser.error(f"{arguments.file} is not a file")
    if arguments.output.exists() and arguments.output.samefile(arguments.file):
        parser.error("the model would replace the network's own file")
    try:
        if arguments.file.suffix.lower() == ".onnx" and arguments.tune == "inline":
            return _rename(arguments)
        network, device = _load(arguments.file)
        import torch

        network = network.half() if arguments.half else network
        element = next(
            (weight.dtype for weight in network.parameters()), torch.float16 if arguments.half else torch.float32
        )
        inputs = {name: torch.rand(1, *shape, device=device, dtype=element) for name, shape in arguments.input}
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
