"""Times an ONNX network in cuDNN and in ncnn, in halves and with no textures."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

REPLAYS = 100
Size = tuple[int, int]


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def channels(model: onnx.ModelProto) -> int:
    return int(model.graph.input[0].type.tensor_type.shape.dim[1].dim_value)


def torch_operator(node: onnx.NodeProto, known: list[Any]) -> Callable[..., Any]:
    """`known` has each input that is a constant. The result takes all inputs as tensors."""
    import torch
    import torch.nn.functional as F

    given = attributes(node)
    lists: list[Any] = [None if item is None else item.tolist() for item in known]

    def sliced(x: Any, *_: Any) -> Any:
        index = [slice(None)] * x.dim()
        for start, end, axis in zip(*lists[1:4], strict=True):
            index[axis] = slice(start, min(end, x.shape[axis]))
        return x[tuple(index)]

    mode = {b"linear": "bilinear"}.get(given.get("mode", b""), "nearest")
    operators: dict[str, Callable[..., Any]] = {
        "Conv": lambda x, weights, bias=None: F.conv2d(x, weights, bias, padding=weights.shape[2] // 2),
        "PRelu": lambda x, slopes: F.prelu(x, slopes.flatten()),
        "Concat": lambda *parts: torch.cat(parts, given["axis"]),
        "DepthToSpace": lambda x: F.pixel_shuffle(x, given["blocksize"]),
        "Resize": lambda x, *_: F.interpolate(x, scale_factor=lists[2][2], mode=mode),
        "MaxPool": lambda x: F.max_pool2d(x, given["kernel_shape"]),
        "AveragePool": lambda x: F.avg_pool2d(x, given["kernel_shape"]),
        "Clip": lambda x, *_: x.clamp(lists[1], lists[2]),
        "Reshape": lambda x, _: x.reshape(lists[1]),
        "Transpose": lambda x: x.permute(given["perm"]),
        "Pad": lambda x, *_: F.pad(x, [lists[1][place] for place in (3, 7, 2, 6)], "reflect") if any(lists[1]) else x,
        "Slice": sliced,
        "ReduceMean": torch.mean,
    }
    return operators.get(node.op_type) or getattr(torch, node.op_type.lower())


def cudnn_graph(model: onnx.ModelProto, size: Size) -> Callable[[], float]:
    """Compiles it with `torch.compile` and records a CUDA graph. The result gives a replay's microseconds."""
    import torch

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    known = {constant.name: numpy_helper.to_array(constant) for constant in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in known]
    shape = 1, size[1], size[0], channels(model)
    inputs = [torch.rand(shape, dtype=torch.half, device="cuda").permute(0, 3, 1, 2) for _ in names]
    tensors, constants, steps = dict(zip(names, inputs, strict=True)), {}, []
    # One eager run works out all that follows from the size.
    for node in model.graph.node:
        if node.op_type == "Shape":
            sizes = tensors[node.input[0]].shape if node.input[0] in tensors else known[node.input[0]].shape
            known[node.output[0]] = np.array(sizes[attributes(node).get("start", 0) : attributes(node).get("end")])
        elif not any(name in tensors for name in node.input):
            found: Any = ReferenceEvaluator(node).run(None, {name: known.get(name) for name in node.input})
            known[node.output[0]] = found[0]
        else:
            for name in set(node.input) & set(known):
                constant = torch.tensor(known[name], dtype=torch.half, device="cuda")
                constants[name] = (
                    constant.contiguous(memory_format=torch.channels_last) if constant.dim() == 4 else constant
                )
            operator = torch_operator(node, [known.get(name) for name in node.input])
            steps.append((operator, list(node.input), node.output[0]))
            tensors[node.output[0]] = operator(*(tensors.get(name, constants.get(name)) for name in node.input))
    outputs = [port.name for port in model.graph.output]

    def network(*pictures: Any) -> list[Any]:
        made = constants | dict(zip(names, pictures, strict=True))
        for operator, operands, result in steps:
            made[result] = operator(*(made.get(name) for name in operands))
        return [made[name] for name in outputs]

    compiled, graph = torch.compile(network, dynamic=False, fullgraph=True), torch.cuda.CUDAGraph()
    for _ in range(3):
        compiled(*inputs)
    with torch.cuda.graph(graph):
        results = compiled(*inputs)

    def microseconds(_kept: object = (compiled, inputs, results)) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()
        start.record()
        for _ in range(REPLAYS):
            graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1000 / REPLAYS

    return microseconds


def ncnn_layers(model: onnx.ModelProto) -> tuple[list[str], bytes]:
    """A chain of convolutions up to its pixel shuffle. ncnn is spared the residual."""
    known, layers, data = {item.name: numpy_helper.to_array(item) for item in model.graph.initializer}, [], b""
    for node in model.graph.node:
        weights = [known[name] for name in node.input[1:] if name in known]
        if node.op_type == "Conv":
            outputs, _, side, _ = weights[0].shape
            layers.append(f"Convolution 0={outputs} 1={side} 4={side // 2} 5=1 6={weights[0].size}")
            data += bytes(4)
        elif node.op_type == "Relu":
            layers[-1] += " 9=1"
        elif node.op_type == "PRelu":
            layers.append(f"PReLU 0={weights[0].size}")
        else:
            return [*layers, f"PixelShuffle 0={attributes(node)['blocksize']}"], data
        data += b"".join(item.tobytes() for item in weights)
    raise ValueError("it ends in no pixel shuffle")


def ncnn_microseconds(model: onnx.ModelProto, size: Size, runs: int) -> float:
    """The better of two runs, with Winograd and without.

    A tiny input is enlarged on the GPU and the result is cropped there, so that nothing large crosses the bus. The time
    of those two steps alone is taken off.
    """
    import ncnn

    def timed(layers: list[str], data: bytes, uses_winograd: bool) -> float:
        layers = [f"Interp 0=1 3={size[1]} 4={size[0]}", *layers, "Crop 3=4 4=4 5=1"]
        lines = [layer.replace(" ", f" layer{place} 1 1 {place} {place + 1} ", 1) for place, layer in enumerate(layers)]
        with tempfile.TemporaryDirectory() as folder, ncnn.Net() as net:
            Path(folder, "param").write_text(
                "\n".join(["7767517", f"{len(lines) + 1} {len(lines) + 1}", "Input input 0 1 0", *lines, ""])
            )
            Path(folder, "bin").write_bytes(data)
            net.opt.use_vulkan_compute, net.opt.use_winograd_convolution = True, uses_winograd
            if net.load_param(f"{folder}/param") or net.load_model(f"{folder}/bin"):
                raise RuntimeError("ncnn cannot load the network")
            picture, times = np.random.default_rng(0).random((channels(model), 8, 8), "f"), []
            for _ in range(runs):
                started = time.perf_counter()
                with net.create_extractor() as extractor:
                    extractor.input("0", ncnn.Mat(picture))
                    extractor.extract(str(len(lines)))
                times.append(time.perf_counter() - started)
        return statistics.median(times) * 1e6

    return min(timed(*ncnn_layers(model), uses_winograd) for uses_winograd in (True, False)) - timed([], b"", False)
