"""Seeded random convolutions and graphs, against ONNX Runtime, in each way that a network can run."""

import json
import os
import subprocess

import numpy as np
import pytest
from graphs import Builder, of_picture

WAYS = ["float", "half", "mixed", "matrices", "mixed matrices"]


def check(desk, model, picture, way):
    wanted, found = of_picture(model, picture), desk.run(model, picture, way=way)[..., :3]
    assert found.shape == wanted.shape
    assert np.abs(found - wanted).max() <= (2e-4 if way == "float" else 2e-2) * max(1, np.abs(wanted).max())


def random_convolution(g, x, inputs):
    pick = g.random.choice
    groups = int(pick([groups for groups in (1, 1, 1, 2, 3, inputs) if inputs % groups == 0]))
    outputs = groups * int(pick([1, 2] if groups == inputs else [1, 3, 4, 8, 12, 16, 19, 24, 40]))
    taps, strides, dilations = (
        pick(options, 2).tolist() for options in ([1, 2, 3, 3, 5, 7], [1, 1, 1, 2, 3], [1, 1, 1, 2])
    )
    attributes = {
        "group": groups,
        "strides": strides,
        "dilations": dilations,
        "pads": [int(pick(tap)) for tap in taps * 2],
    }
    spread, bias = (inputs / groups * np.prod(taps)) ** -0.5, g.random.normal(0, 0.1, outputs)
    if pick(4) == 0:
        weights = g.random.normal(0, spread, (inputs, outputs // groups, *taps))
        added = [int(pick(stride)) for stride in strides]
        return g("ConvTranspose", x, weights, bias, output_padding=added, **attributes), outputs
    if pick(4) == 0 and dilations == [1, 1]:
        attributes = attributes | {"pads": None, "auto_pad": str(pick(["SAME_UPPER", "SAME_LOWER", "VALID"]))}
    return g("Conv", x, g.random.normal(0, spread, (outputs, inputs // groups, *taps)), bias, **attributes), outputs


@pytest.mark.parametrize("seed", range(50))
def test_a_convolution(desk, seed):
    g = Builder(seed)
    channels = int(g.random.choice([3, 3, 6, 8, 16, 17, 24, 35, 48]))
    x, channels = random_convolution(g, "x" if channels == 3 else g("Tanh", g.conv("x", 3, channels, 1)), channels)
    model = g.model(g.conv(x, channels, 3, 1), raw=True)
    check(desk, model, g.random.random((*g.random.integers(15, 40, 2), 3)), WAYS[seed % len(WAYS)])


def random_step(g, made):
    """A further tensor of the picture's size, from some of those so far, and its channels."""
    pick, normal = g.random.choice, g.random.normal
    (x, c), (y, d) = made[-1], made[pick(len(made))]
    size = g("Concat", g("Shape", x, end=2), g("Shape", "x", start=2), axis=0)
    wide = int(pick([4, 8, 12, 16, 20]))
    steps = [
        lambda: (g("PRelu", g.conv(x, c, wide), normal(0, 0.3, (wide, 1, 1))), wide),
        lambda: (g("Mul", x, g("Sigmoid", g.conv(y, d, c, 1))), c),
        lambda: (g("Add", x, g.conv(g("Relu", y), d, c)), c),
        lambda: (g("Concat", x, y, axis=1), c + d),
        lambda: (g("Slice", g.conv(x, c, wide), [1], [-1], [1]), wide - 2),
        lambda: (g("Mul", x, g("Sigmoid", g.conv(g("GlobalAveragePool", y), d, c, 1))), c),
        lambda: (g("InstanceNormalization", x, normal(1, 0.1, c), normal(0, 0.1, c), epsilon=0.1), c),
        lambda: (g("Softmax", x, axis=int(pick([1, 2, 3]))), c),
        lambda: (
            g(
                "Resize",
                g("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]),
                "",
                "",
                size,
                mode=str(pick(["linear", "cubic"])),
            ),
            c,
        ),
        lambda: (g("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4), c),
        lambda: (g("SpaceToDepth", g("DepthToSpace", g.conv(x, c, wide), blocksize=2, mode="CRD"), blocksize=2), wide),
        lambda: (
            g.conv(
                g("Pad", x, [0, 0, 1, 2, 0, 0, 1, 0], mode=str(pick(["reflect", "edge", "wrap"]))),
                c,
                wide,
                pads=[0] * 4,
            ),
            wide,
        ),
        lambda: (
            g(
                "Transpose",
                g(
                    "MatMul",
                    g("LayerNormalization", g("Transpose", x, perm=[0, 2, 3, 1]), normal(1, 0.1, c), epsilon=0.1),
                    normal(0, c**-0.5, (c, wide)),
                ),
                perm=[0, 3, 1, 2],
            ),
            wide,
        ),
        lambda: (g("GridSample", x, g("Transpose", g("Tanh", g.conv("x", 3, 2, gain=0.05)), perm=[0, 2, 3, 1])), c),
        lambda: (g("Where", g("Less", x, 0.0), g("Mul", x, x), g("Sqrt", g("Add", g("Mul", x, x), g("Mul", x, x)))), c),
        lambda: (g("Sub", x, g("ReduceMax", y, [1])), c),
    ]
    return steps[pick(len(steps))]()


@pytest.mark.parametrize("seed", range(40))
def test_a_graph(desk, seed):
    g, made = Builder(seed), [("x", 3)]
    for _ in range(6):
        made.append(random_step(g, made))
    scale = int(g.random.integers(1, 4))
    x = g("DepthToSpace", g.conv(*made[-1], 3 * scale**2), blocksize=scale, mode=str(g.random.choice(["CRD", "DCR"])))
    model = g.model(g("Add", x, g("Resize", "x", "", [1.0, 1.0, scale, scale], mode="linear")), raw=True)
    check(desk, model, g.random.random((*g.random.integers(9, 30, 2), 3)), WAYS[seed % len(WAYS)])


@pytest.mark.parametrize(("operator", "side"), [("AveragePool", 8), ("MaxPool", 16), ("AveragePool", 32)])
def test_large_windows_and_long_rows_are_shared_among_threads(desk, operator, side):
    g = Builder()
    pooled = g(operator, "x", kernel_shape=[8, side], strides=[8, side], ceil_mode=1)
    check(
        desk, g.model(g("Sub", pooled, g("ReduceMean", "x", [2, 3])), raw=True), g.random.random((43, 700, 3)), "float"
    )


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("count", [5, 7, 11])
def test_many_narrow_features_are_made_in_one_dispatch(desk, way, count):
    g = Builder()
    pooled = [g("MaxPool", g("Sin", g("Mul", "x", 1.0 + at)), kernel_shape=[3, 3], pads=[1] * 4) for at in range(count)]
    model = g.model(g.conv(g("Concat", *pooled, axis=1), 3 * count, 3), raw=True)
    check(desk, model, g.random.random((19, 23, 3)), way)
    done = desk.command("inspect", desk.save(model), "--json")
    assert sum("MaxPool" in dispatch for dispatch in json.loads(done.stdout)["network"]["dispatches"]) == 1


def test_the_matrices_are_really_used(desk):
    g = Builder()
    name = desk.save(g.model(g.conv("x", 3, 3)))
    done = desk.command("bench", "model", name, "--size", "8x8", "--frames", "8", "--profile", "--json", way="matrices")
    profile = json.loads(done.stdout)
    assert profile["matrices"] and [row["operators"] for row in profile["dispatches"]] == [
        "input, Conv 3x3 3 to 3, output"
    ]


@pytest.mark.parametrize("family", ["nvidia", "rdna3", "rdna4"])
@pytest.mark.parametrize(("width", "side", "precision"), [(32, 3, "half"), (20, 1, "mixed"), (72, 1, "half")])
def test_each_vendors_matrices_give_the_same_when_they_are_emulated(desk, family, width, side, precision):
    g = Builder()
    x = g.conv(g("Relu", g.conv("x", 3, width, side)), width, 12, side)
    model, picture = g.model(g("DepthToSpace", x, blocksize=2, mode="CRD"), raw=True), g.random.random((11, 21, 4), "f")
    line = [os.environ["PLANELINK_TEST_OTHER_GPUS"], "emulate", family, precision, desk.save(model), "21", "11"]
    environment = os.environ | {"VK_DRIVER_FILES": os.environ["PLANELINK_TEST_MATRIX_DRIVER"]}
    done = subprocess.run(
        line, input=picture.tobytes(), cwd=desk.folder, env=environment, check=False, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    found = np.frombuffer(done.stdout, "f").reshape(22, 42, 4)
    assert np.abs(found[..., :3] - of_picture(model, picture[..., :3])).max() <= 1e-2
