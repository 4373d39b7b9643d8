"""What makes a network a picture in and a picture out: layouts, ranges, sizes, tiles, precision and state."""

import json

import numpy as np
import onnx
import pytest
from graphs import Builder, of_picture
from PIL import Image

RANDOM = np.random.default_rng(1)


def photo(height, width, channels=3):
    return RANDOM.integers(0, 256, (height, width, channels), np.uint8)


def assert_near(found, wanted, steps=0.51):
    assert found.shape == wanted.shape
    assert np.abs(found - 255 * wanted.clip(0, 1)).max() <= steps


def upscaler(g, channels=3, x="x"):
    features = g("Relu", g.conv(g("Relu", g.conv(x, channels, 16)), 16, 16))
    return g("DepthToSpace", g("Add", g.conv(features, 16, 4 * channels, gain=0.3), 0.5), blocksize=2, mode="CRD")


def described(desk, model, *options):
    return json.loads(desk.command("inspect", desk.save(model), "--json", *options).stdout)


@pytest.mark.parametrize(
    "shape", [(1, 3, "h", "w"), ("n", "h", "w", 3), (3, "h", "w"), ("h", "w", 3), ("n", "c", "h", "w")]
)
def test_every_layout_is_found(desk, shape):
    g, picture, gains = Builder(), photo(6, 9), np.array([1, 0.5, 0.25])
    model = g.model(g("Mul", "x", gains if shape[-1] == 3 else gains[:, None, None]), shape)
    assert_near(desk.run(model, picture), picture / 255 * gains)


def test_a_network_of_one_channel_gets_luma_and_the_colour_and_alpha_are_scaled_beside_it(desk):
    g, picture = Builder(), (photo(7, 5, 4) // 2 + 64)
    model = g.model(g("Add", g("Resize", "x", "", [1.0, 1, 2, 2], mode="linear"), 0.1), (1, 1, "h", "w"))
    plain = Builder()
    scaled = of_picture(
        plain.model(plain("Resize", "x", "", [1.0, 1, 2, 2], mode="linear"), (1, 4, "h", "w")), picture / 255
    )
    assert_near(desk.run(model, picture), scaled + [0.1, 0.1, 0.1, 0])


def test_any_other_with_one_channel_out_gives_grey(desk):
    g, picture = Builder(), photo(5, 8)
    assert_near(desk.run(g.model(g("ReduceMax", "x", [1])), picture), picture.max(2, keepdims=True).repeat(3, 2) / 255)


def test_ranges_and_order_come_from_settings_or_metadata_and_a_wrong_range_is_named(desk):
    g, picture = Builder(), photo(5, 8)
    output, wanted = (
        g("Min", "x", np.array([100.0, 255, 255])[:, None, None]),
        np.minimum(picture, [255, 255, 100]) / 255,
    )
    settings = ["--set", "input_range=255", "--set", "output_range=255", "--set", "order=BGR"]
    assert_near(desk.run(g.model(output), picture, *settings), wanted)
    metadata = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
    assert_near(desk.run(g.model(output, **metadata), picture), wanted)
    assert "output_range=255" in desk.refusal(g.model(g("Mul", "x", 255.0)), picture)
    assert "auto, rgb, bgr" in desk.refusal(g.model(output), picture, "--set", "order=grb")


def test_linear_light_passes_a_network_that_clips_and_a_bad_texel_stays_alone(desk):
    g, light = Builder(), np.exp(RANDOM.uniform(-6, 10, (6, 6, 3)))
    model = g.model(g("Clip", "x", 0.0, 1.0))
    assert np.allclose(desk.run(model, light, "--set", "colour_space=1")[..., :3], light, rtol=2e-3)
    light[2, 2] = np.nan
    assert np.isfinite(desk.run(g.model(upscaler(g)), light)).all()


def test_a_frame_is_padded_just_to_the_multiple_that_the_graph_needs(desk):
    g = Builder()
    small = g("AveragePool", g.conv("x", 3, 3), kernel_shape=[4, 4], strides=[4, 4])
    model = g.model(g("Sub", g("Add", "x", g("Resize", small, "", [1.0, 1, 4, 4])), g("ReduceMean", "x", [2, 3])))
    for height, width in (8, 12), (9, 14), (1, 1):
        picture = photo(height, width)
        padded = np.pad(picture, ((0, -height % 4), (0, -width % 4), (0, 0)), "edge")
        assert_near(desk.run(model, picture), of_picture(model, padded / 255)[:height, :width])


def test_a_file_of_one_size_runs_at_any_if_its_graph_allows(desk):
    g, free, picture = Builder(), Builder(), photo(11, 7)
    split = g("Reshape", g.conv("x", 3, 12, gain=0.3), [-1, 3, 2, 2, 16, 24])
    model = g.model(g("Reshape", g("Transpose", split, perm=[0, 1, 4, 2, 5, 3]), [1, 3, 32, 48]), (1, 3, 16, 24))
    same = free.model(free("DepthToSpace", free.conv("x", 3, 12, gain=0.3), blocksize=2, mode="CRD"))
    assert_near(desk.run(model, picture), of_picture(same, picture / 255))


def test_otherwise_the_frame_is_scaled_to_it_and_back_and_that_is_said(desk):
    g = Builder()
    model = g.model(g("Add", "x", np.zeros((1, 1, 16, 24))), (1, 3, 16, 24))
    ramp = np.linspace(60, 200, 50)[None, :, None].repeat(37, 0).repeat(3, 2).astype(np.uint8)
    result, said = desk.attempt(model, ramp)
    assert "takes only 24x16" in said
    assert_near(result, ramp / 255, 2.5)


def test_a_new_size_compiles_no_shader(desk, monkeypatch):
    monkeypatch.setenv("PLANELINK_CACHE_DIR", str(desk.folder / "cache"))
    g = Builder()
    pooled = g("MaxPool", upscaler(g), kernel_shape=[2, 2], strides=[4, 4])
    model, files = g.model(g("Sub", pooled, g("ReduceMean", pooled, [2, 3]))), []
    for size in (16, 16), (45, 67), (130, 9):
        desk.run(model, photo(*size))
        files.append(sorted((desk.folder / "cache/shaders").iterdir()))
    assert files[0] == files[1] == files[2]


def test_tiles_have_no_seam(desk):
    g, picture = Builder(), photo(150, 211, 4)
    down = g.conv(g("Relu", g.conv("x", 3, 16)), 16, 16, strides=[2, 2])
    model = g.model(upscaler(g, 16, g("Resize", down, "", [1.0, 1, 2, 2], mode="linear")))
    model = g.model(g.conv(model.graph.output[0].name, 16, 3, gain=0.3))
    assert 7 <= described(desk, model)["margin"] <= 10
    assert np.array_equal(desk.run(model, picture, "--set", "memory=1"), desk.run(model, picture))


def test_a_network_that_sees_the_whole_picture_is_tiled_only_with_a_margin(desk):
    g, picture = Builder(), photo(150, 211)
    model = g.model(upscaler(g, 3, g("Sub", "x", g("ReduceMean", "x", [2, 3]))))
    assert described(desk, model)["margin"] is None
    assert "margin=N" in desk.refusal(model, picture, "--set", "memory=1")
    assert_near(desk.run(model, picture, "--set", "memory=1", "--set", "margin=8"), of_picture(model, picture / 255), 6)


@pytest.mark.parametrize(
    ("gain", "offset", "precision"), [(1.0, 0.0, "half"), (1e5, 0.0, "float"), (1.0, 300.0, "float")]
)
def test_halves_are_used_only_where_they_will_do(desk, gain, offset, precision):
    g = Builder()
    features = g("Add", g("Mul", g.conv("x", 3, 16), gain), offset)
    mixed = g("Conv", features, np.eye(16)[:, :, None, None])
    model = g.model(g.conv(g("Div", g("Sub", mixed, offset), gain), 16, 3, gain=0.3))
    assert described(desk, model)["network"]["precision"] == precision


def test_state_is_carried_and_reset_and_values_go_with_the_frame(desk):
    g, picture = Builder(), photo(5, 7) // 8
    g.nodes.append(onnx.helper.make_node("Add", ["sum", g("Mul", "x", "gain")], ["sum_next"]))
    model = g.model(g("Identity", "sum_next"), inputs=[("gain", [1]), ("sum", [1, 3, "h", "w"])], outputs=["sum_next"])
    desk.run(model, picture)
    for number in range(3):
        (desk.folder / f"{number}.png").write_bytes((desk.folder / "in.png").read_bytes())
    for reset, times in (0, 6), (1, 2):
        done = desk.command(
            "run",
            "0.png",
            "1.png",
            "2.png",
            "-o",
            "all",
            "--model",
            "m.onnx",
            "--set",
            "gain=2",
            "--set",
            f"reset={reset}",
        )
        assert done.returncode == 0, done.stderr
        assert np.array_equal(np.asarray(Image.open(desk.folder / "all/2.png")), picture * times)


def test_every_operator_that_is_lacking_is_named(desk):
    g = Builder()
    said = desk.refusal(g.model(g("DFT", g("Relu", g("Det", g("Fancy", "x", domain="a.b"))))), photo(4, 4))
    assert "DFT, Det, a.b.Fancy" in said


def test_weights_lie_beside_the_file_and_never_outside_its_folder(desk):
    g, picture = Builder(), photo(6, 6)
    model = g.model(upscaler(g))
    wanted = of_picture(model, picture / 255)
    (desk.folder / "net").mkdir()
    onnx.save(model, desk.folder / "net/m.bin", save_as_external_data=True, location="w.data", size_threshold=0)
    assert_near(desk.run("net/m.bin", picture), wanted)
    (desk.folder / "net/w.data").rename(desk.folder / "w.data")
    assert "w.data" in desk.refusal("net/m.bin", picture)
    (desk.folder / "net/w.data").symlink_to("../w.data")
    assert "outside the model's folder" in desk.refusal("net/m.bin", picture)


def test_a_tensor_past_the_limits_is_refused(desk):
    g = Builder()
    huge = g("ReduceSum", g("Expand", "x", [1 << 20, 1 << 10, 3, 1, 1]), [0], keepdims=0)
    assert "over 2^31 elements" in desk.refusal(g.model(huge), photo(4, 4))


def test_inspect_gives_the_costs_and_writes_the_shaders(desk):
    g = Builder()
    found = described(desk, g.model(upscaler(g)), "--shaders", "written")
    assert (found["effect"]["scale"], found["margin"]) == (2, 3)
    assert found["network"]["multiplications_per_pixel"] == 9 * 16 * (3 + 16 + 12)
    assert len(found["network"]["dispatches"]) == len(list((desk.folder / "written").iterdir())) == 3
