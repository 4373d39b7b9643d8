"""`frame.write`, with arrays that do not lie as their plane does."""

import numpy as np
import planelink
import pytest
from conftest import connect
from devices import ROUTE, Placed, in_each_type

BYTES = ("output:write:rgba8unorm:13:7",)
# The renderer's back end, and where the array is.
CASES = [("cpu", "cpu"), ("stand-in", "cpu")] if ROUTE == "host" else [("cuda", "cpu"), ("cuda", "cuda")]


def noise(seed):
    return np.random.default_rng(seed).integers(0, 256, (7, 13, 4), "uint8")


@pytest.mark.parametrize(("back_end", "place"), CASES)
@pytest.mark.parametrize("planar", [False, True])
def test_any_strides_and_type_are_taken(publish, back_end, place, planar):
    renderer, expected = publish(BYTES, back_end=back_end), []
    with connect(planar=planar) as link:
        for index in range(10):
            picture = noise(index).transpose(2, 0, 1) if planar else noise(index)
            strided = np.asfortranarray(picture), picture[::-1].copy()[::-1], picture.repeat(2, 1)[None, :, ::2]
            renderer.draw()
            next(link).write(
                "output", [*(Placed(array, place) for array in strided), *in_each_type(picture, place)][index]
            )
            expected.append(noise(index))
    for picture in expected:
        renderer.assert_shows(picture)


@pytest.mark.parametrize(("back_end", "place"), CASES)
@pytest.mark.parametrize(
    ("format", "given", "expected"),
    [
        ("r8unorm", np.array([-1, 0.5, 2, np.nan], "float32"), np.array([0, 128, 255, 0], "uint8")),
        ("r8unorm", np.array([-1, 7, 255, 300], "int32"), np.array([0, 7, 255, 255], "uint8")),
        ("r16snorm", np.array([-1, -0.25, 0, 2], "float16"), np.array([-32767, -8192, 0, 32767], "int16")),
        ("r32float", np.array([0, 51, 102, 255], "uint8"), np.array([0, 0.2, 0.4, 1], "float32")),
        ("r16float", np.array([True, False, True, False]), np.array([1, 0, 1, 0], "float16")),
        ("r32uint", np.array([-1, 2**24 + 1, 2**32 - 1, 2**40]), np.array([0, 2**24 + 1, -1, -1]).astype("uint32")),
        ("r32uint", np.array([0, 1, 2, 255], "uint8"), np.array([0, 1, 2, 255], "uint32")),
    ],
)
def test_values_are_converted(publish, back_end, place, format, given, expected):
    renderer = publish([f"output:write:{format}:4:1"], back_end=back_end)
    renderer.draw()
    with connect() as link:
        next(link).write("output", Placed(given, place))
    renderer.assert_shows(expected)


def test_a_packed_texel_is_not_made_of_a_float(publish):
    publish(["output:write:rgb10a2unorm:4:1"]).draw()
    with connect() as link, pytest.raises(planelink.InvalidError, match="packs a texel into a uint32"):
        next(link).write("output", np.zeros(4))
