"""The networks that are timed, as ONNX graphs with random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self.constant(np.asarray(item)) for item in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, numbers: np.ndarray) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(numbers.astype("f" if numbers.dtype.kind == "f" else "q"), name))
        return name

    def conv(self, x: str, before: int, after: int, side: int = 3) -> str:
        weights = self.random.normal(0, 1.2 / side / before**0.5, (after, before, side, side))
        return self("Conv", x, weights, self.random.normal(0, 0.05, after), pads=[side // 2] * 4)

    def enlarged(self, x: str, scale: float, mode: str = "nearest") -> str:
        return self("Resize", x, "", [1.0, 1.0, scale, scale], mode=mode)


def espcn(g: Graph) -> list[str]:
    features = g("Relu", g.conv(g("Relu", g.conv("colour", 4, 32, 5)), 32, 32))
    return [g("DepthToSpace", g.conv(features, 32, 36), blocksize=3, mode="CRD")]


def compact(width: int, layers: int) -> Callable[[Graph], list[str]]:
    def build(g: Graph) -> list[str]:
        x = "colour"
        for before in [3] + [width] * (layers - 2):
            x = g("PRelu", g.conv(x, before, width), g.random.uniform(0, 0.3, (width, 1, 1)))
        return [g("Add", g("DepthToSpace", g.conv(x, width, 12), blocksize=2, mode="CRD"), g.enlarged("colour", 2))]

    return build


def luma(g: Graph) -> list[str]:
    """The shape of ArtCNN C4F16."""
    first = x = g.conv("colour", 1, 16)
    for _ in range(4):
        x = g("Relu", g.conv(x, 16, 16))
    x = g.conv(g("Add", g.conv(x, 16, 16), first), 16, 4)
    return [g("Clip", g("DepthToSpace", x, blocksize=2), 0.0, 1.0)]


def unet(g: Graph) -> list[str]:
    widths, levels = [32, 48, 64, 96], [g("Relu", g.conv(g("Concat", "colour", "albedo", axis=1), 8, 32))]
    for before, after in pairwise(widths):
        levels.append(g("Relu", g.conv(g("MaxPool", levels[-1], kernel_shape=[2, 2], strides=[2, 2]), before, after)))
    x = levels.pop()
    for before, after in zip(widths[::-1], widths[-2::-1], strict=False):
        x = g("Relu", g.conv(g("Concat", g.enlarged(x, 2), levels.pop(), axis=1), before + after, after))
    x = g.conv(x, 32, 8)
    return [g("Slice", x, [start], [start + 4], [1]) for start in (0, 4)]


def tone_curve(g: Graph) -> list[str]:
    bright = g("AveragePool", g("Relu", g("Sub", "colour", 0.7)), kernel_shape=[8, 8], strides=[8, 8])
    lit = g("Div", g("Add", "colour", g.enlarged(bright, 8, "linear")), g("Add", g("ReduceMean", "colour"), 0.1))
    above = g("Mul", g("Add", g("Mul", lit, 2.51), 0.03), lit)
    below = g("Add", g("Mul", g("Add", g("Mul", lit, 2.43), 0.59), lit), 0.14)
    return [g("Clip", g("Div", above, below), 0.0, 1.0)]


@dataclass
class Network:
    build: Callable[[Graph], list[str]]
    size: tuple[int, int]
    channels: int = 3
    inputs: tuple[str, ...] = ("colour",)
    # It takes its planes as they are stored, as one from planelink.export does.
    is_raw: bool = False

    def model(self) -> onnx.ModelProto:
        g = Graph()
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in self.build(g)]
        shape: list[int | str] = [1, self.channels, "height", "width"]
        inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in self.inputs]
        graph = helper.make_graph(g.nodes, "yardstick", inputs, outputs, g.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, {"planelink": "{}"} if self.is_raw else {})
        return model


NETWORKS = {
    "espcn": Network(espcn, (856, 480), 4),
    "small": Network(compact(16, 7), (1280, 720)),
    "sample": Network(compact(32, 5), (1280, 720)),
    "compact": Network(compact(64, 10), (1280, 720)),
    "unet": Network(unet, (856, 480), 4, ("colour", "albedo"), is_raw=True),
    "tone-curve": Network(tone_curve, (2560, 1440), 4, is_raw=True),
}
