"""Frames as a network takes them, and consumers that only read."""

import json

import numpy as np
import planelink
import pytest
from conftest import PATIENCE, connect, picture
from test_command import run, saved


@pytest.mark.parametrize(
    ("nchw", "dtype"),
    [(True, "float32"), ("float16", "float16"), (np.float16, "float16"), (np.dtype("float32"), "float32")],
)
def test_a_plane_is_a_dense_batch_of_one(publish, nchw, dtype):
    renderer = publish(["colour:read-write:bgra8unorm:13:7", "motion:read:rg16float:13:7"])
    colour, motion = picture(1, dtype="uint8"), picture(2, (7, 13, 2))
    renderer.draw(colour=colour, motion=motion)
    with connect(nchw=nchw) as link:
        assert [plane.shape for plane in link.planes.values()] == [(1, 3, 7, 13), (1, 2, 7, 13)]
        frame = next(link)
        tensor = np.from_dlpack(frame["colour"])
        assert tensor.flags.c_contiguous and np.asarray(frame["colour"]).flags.c_contiguous and tensor.dtype == dtype
        np.testing.assert_allclose(tensor[0], colour[..., 2::-1].transpose(2, 0, 1) / 255, atol=5e-4)
        np.testing.assert_array_equal(np.asarray(frame["motion"])[0], motion.transpose(2, 0, 1))
        frame.write("colour", 1 - tensor)
    renderer.assert_shows(np.dstack([255 - colour[..., :3], colour[..., 3]]), "colour")


def test_nchw_names_what_it_does_not_take(publish):
    publish()
    for options, why in [({"nchw": "int8"}, "not 'int8'"), ({"nchw": True, "planar": False}, "give it alone")]:
        with pytest.raises(planelink.InvalidError, match=why):
            connect(**options)


def test_the_command_names_each_frame_and_keeps_its_alpha(tmp_path):
    pictures, names = [picture(seed, (3 + seed, 9 - seed, 4), "uint8") for seed in range(3)], []
    with run(tmp_path, pictures) as command:
        with connect(nchw=True) as link:
            for frame in link:
                names.append(frame.name)
                frame.write("output", frame["colour"])
        assert command.wait(PATIENCE) == 0
    assert names == ["0.png", "1.png", "2.png"]
    for index, pixels in enumerate(pictures):
        np.testing.assert_array_equal(saved(tmp_path, index), pixels)


def test_nothing_is_saved_for_a_consumer_that_only_reads(tmp_path, capfd):
    pictures = [picture(seed, dtype="uint8") for seed in range(4)]
    with run(tmp_path, pictures) as command:
        with connect(read_only=True) as link:
            assert list(link.planes) == ["colour"]
            np.testing.assert_array_equal([np.array(frame["colour"]) for frame in link], pictures)
        summary = json.loads(command.communicate(timeout=PATIENCE)[0])
    assert (command.returncode, summary["errors"], list(tmp_path.glob("out/*"))) == (0, [], [])
    assert "only read 4 frames" in capfd.readouterr().err


def test_colour_with_no_alpha_is_pointed_out_once(tmp_path, capfd):
    with run(tmp_path, [picture(0, dtype="uint8")] * 2) as command:
        with connect() as link:
            for frame in link:
                np.asarray(frame["output"])[..., :3] = 200
        assert command.wait(PATIENCE) == 0
    assert capfd.readouterr().err.count("alpha is all 0") == 1
