"""ONNX's own tests of each operator that docs/models.md claims, in floats, halves, integers and booleans.

A case's data comes in through a plane and its results leave through one, so it runs as shaders. Then it runs with its
data as constants, which the compiler folds on the CPU. Several cases share a graph, since each run takes a while.
"""

import re
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import Builder
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

MANUAL = (Path(__file__).parents[3] / "docs/models.md").read_text()
CLAIMED = set(re.findall(r"`(\w+)`", MANUAL.split("### Operators")[1].split("\n\n")[1]))
TYPES = {"float16", "float32", "float64", "int32", "int64", "bool"}
# From this input on, an operator's are sizes and axes, which must be known before any frame.
KNOWN_FROM = dict.fromkeys(["Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "Slice", "Split", "Pad"], 1)
KNOWN_FROM |= dict.fromkeys(["Resize", "Upsample", "CumSum", "If", "Dropout"], 1) | {
    "Range": 0,
    "ConstantOfShape": 0,
    "If": 0,
}
KNOWN_FROM |= {name: 1 for name in CLAIMED if name.startswith("Reduce")}
# What the manual says is refused: training, and the second results of MaxPool and Dropout.
REFUSED = re.compile("training|with_argmax|dropout.*mask")
# Its result counts taps beyond the padding, against the operator's text. ONNX Runtime does not either.
MISTAKEN = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
CASES_IN_A_GRAPH = 24
WIDTH = 64


def arrays(values):
    return [numpy_helper.to_array(item) if isinstance(item, TensorProto) else item for item in values]


def opset_of(case):
    """Some operators have not changed since before the oldest opset that is read."""
    return max(9, case.model.opset_import[0].version)


def is_claimed(case):
    data = [item for part in case.data_sets[0] for item in arrays(part)]
    return (
        len(case.model.graph.node) == 1
        and case.model.graph.node[0].op_type in CLAIMED
        and not case.model.graph.node[0].domain
        and not REFUSED.search(case.name)
        and case.name != MISTAKEN
        and all(isinstance(item, np.ndarray | np.generic) and item.dtype.name in TYPES for item in data)
    )


def batches():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases() if case.model and case.data_sets and is_claimed(case)]
    assert {case.model.graph.node[0].op_type for case in cases} == CLAIMED
    by_opset = defaultdict(list)
    for case in cases:
        by_opset[opset_of(case)].append(case)
    return [
        part[at : at + CASES_IN_A_GRAPH] for part in by_opset.values() for at in range(0, len(part), CASES_IN_A_GRAPH)
    ]


def combined(cases, is_folded):
    """One model of all the cases, its input, and each case's name with the results that it should give."""
    g, data, results, wanted = Builder(opset=opset_of(cases[0])), [np.zeros(1)], [], []

    def part(x, start, end):
        return g("Slice", x, [start], [end]) if g.opset >= 10 else g("Slice", x, starts=[start], ends=[end])

    flat = g("Reshape", "x", [-1])
    for case in cases:
        node, (inputs, outputs) = onnx.NodeProto(), map(arrays, case.data_sets[0])
        node.CopyFrom(case.model.graph.node[0])
        given = dict(zip((port.name for port in case.model.graph.input), inputs, strict=True))
        for place, name in enumerate(node.input):
            if not name:
                continue
            array, start = np.asarray(given[name]), sum(map(len, data))
            if is_folded or place >= KNOWN_FROM.get(node.op_type, 99) or array.size == 0:
                node.input[place] = g.constant(array)
                continue
            data.append(array.ravel())
            shaped = g("Reshape", part(flat, start, start + array.size), np.array(array.shape, np.int64))
            node.input[place] = g("Cast", shaped, to=onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
        node.output[:] = [name and f"{case.name}_{name}" for name in node.output]
        g.nodes.append(node)
        for name, array in zip(filter(None, node.output), map(np.asarray, outputs), strict=True):
            for made, numbers in [(g("Shape", name), np.array(array.shape)), (name, array)][: 1 + (array.size > 0)]:
                results.append(g("Reshape", g("Cast", made, to=TensorProto.FLOAT), [-1]))
                wanted.append((case.name, numbers.ravel()))
    count = sum(len(numbers) for _, numbers in wanted)
    output = g("Reshape", g("Concat", *results, np.zeros(8 * WIDTH - count % WIDTH), axis=0), [1, 1, -1, WIDTH])
    with np.errstate(over="ignore"):
        data = np.concatenate([item.astype("f") for item in data])
    data = np.pad(data, (0, 8 * WIDTH - len(data) % WIDTH)).reshape(-1, WIDTH)
    return g.model(output, (1, 1, *data.shape), planelink='{"has_one_size": true}'), data, wanted


@pytest.mark.parametrize("is_folded", [False, True], ids=["shaders", "folded"])
@pytest.mark.parametrize("cases", batches(), ids=lambda cases: cases[0].name)
def test_each_case_gives_its_results(desk, cases, is_folded):
    model, data, wanted = combined(cases, is_folded)
    result = desk.run(model, data, way="float")
    found, wrong = result.reshape(*result.shape[:2], -1)[..., 0].ravel(), []
    for name, numbers in wanted:
        ours, found = found[: len(numbers)], found[len(numbers) :]
        tolerance = 4e-3 if numbers.dtype == np.half else 1e-3
        with np.errstate(over="ignore"):
            if not np.allclose(ours, numbers.astype("f"), rtol=tolerance, atol=tolerance / 4, equal_nan=True):
                wrong.append(f"{name}: {ours[:8]} for {numbers[:8]}")
    assert not wrong, "\n".join(wrong)
