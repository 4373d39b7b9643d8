"""Planes as NumPy arrays, on the CPU back end."""

import gc

import numpy as np
import planelink
import pytest
from conftest import connect, picture


def test_the_loop_serves_every_frame_and_ends_with_the_renderer(publish):
    renderer = publish()
    for seed in range(10):
        renderer.draw(colour=picture(seed))
    renderer.close()
    numbers = []
    with connect() as link:
        assert (link.name, link.mode, link.route, link.device) == ("demo", "every-frame", "host+worker", "cpu")
        described = [(plane.name, plane.access, plane.format, plane.shape) for plane in link.planes.values()]
        assert described == [
            ("colour", "read", "rgba16float", (7, 13, 4)),
            ("output", "write", "rgba16float", (7, 13, 4)),
        ]
        for frame in link:
            assert (list(frame), "colour" in frame, "depth" in frame) == (["colour", "output"], True, False)
            assert len(frame) == 2 and [plane.name for plane in dict(frame).values()] == list(frame)
            np.from_dlpack(frame["output"])[...] = np.from_dlpack(frame["colour"]) * 2
            numbers.append(frame.number)
    assert numbers == list(range(10))
    for seed in numbers:
        renderer.assert_shows(picture(seed) * 2)


@pytest.mark.parametrize(
    ("format", "dtype", "channels"),
    [
        ("r8unorm", "uint8", 1),
        ("bgra8unorm", "uint8", 4),
        ("rg16snorm", "int16", 2),
        ("rgba16unorm", "uint16", 4),
        ("rg32float", "float32", 2),
        ("r32uint", "uint32", 1),
        ("rgb10a2unorm", "uint32", 1),
        ("d16unorm", "uint16", 1),
    ],
)
def test_a_format_is_an_array_of_its_stored_values(publish, format, dtype, channels):
    renderer, given = publish([f"plane:read-write:{format}:5:3"]), picture(1, (3, 5, channels), dtype)
    renderer.draw(plane=given)
    with connect() as link:
        plane = next(link)["plane"]
        array, same = np.asarray(plane), np.from_dlpack(plane)
        assert (plane.shape, plane.dtype, plane.format, plane.planar) == (given.shape, dtype, format, False)
        assert array.dtype == same.dtype == dtype
        assert array.strides[:2] == same.strides[:2] == plane.strides[:2]
        assert plane.strides[0] % 16 == 0 and np.shares_memory(array, same)
        np.testing.assert_array_equal(same, given)
        array += 1
    renderer.assert_shows(given + 1, "plane")


def test_planes_come_planar_and_converted_on_request(publish):
    renderer = publish(["colour:read:rgba8unorm:13:7", "output:write:rgba16float:13:7"])
    given = picture(2, dtype="uint8")
    for planar in (True, ["colour", "output"]):
        renderer.draw(colour=given)
        with connect(planar=planar, convert={"colour": "rgba32float"}) as link:
            frame = next(link)
            colour = np.from_dlpack(frame["colour"])
            assert colour.shape == link.planes["colour"].shape == (4, 7, 13)
            np.testing.assert_allclose(colour * 255, given.transpose(2, 0, 1), atol=0.01)
            np.asarray(frame["output"])[...] = np.round(colour * 255)
        renderer.assert_shows(given.astype("float16"))


def test_write_takes_any_layout(publish):
    renderer, wanted = publish(), picture(3)
    frozen = wanted.copy()
    frozen.flags.writeable = False
    arrays = [wanted, frozen, wanted[None], np.asfortranarray(wanted), wanted[::-1].copy()[::-1]]
    with connect() as link:
        for array in arrays:
            renderer.draw(colour=picture(0))
            frame = next(link)
            frame.write("output", array)
            frame.release()
            renderer.assert_shows(wanted)


def test_a_refused_write_does_not_count_as_one(publish):
    renderer = publish()
    renderer.draw(colour=picture(0))
    with connect() as link:
        frame = next(link)
        for name, array, error, words in [
            (
                "output",
                picture(0, (13, 7, 4)),
                planelink.InvalidError,
                r"is \[7, 13, 4\] float16, but the array is \[13,",
            ),
            ("output", picture(0, dtype="complex64"), ValueError, "complex64"),
            ("output", [1, 2], TypeError, "list is not an array"),
            ("colour", picture(0), planelink.InvalidError, "is an input"),
            ("depth", picture(0), KeyError, "it has: colour, output"),
        ]:
            with pytest.raises(error, match=words):
                frame.write(name, array)
    assert 'did not write "output"' in renderer.answer()


def test_a_plane_is_not_written_from_a_view_of_itself(publish):
    renderer, given = publish(["plane:read-write:r32float:4:4"]), picture(4, (4, 4, 1), "float32")
    renderer.draw(plane=given)
    with connect() as link:
        frame = next(link)
        array = np.asarray(frame["plane"])
        frame.write("plane", array)
        with pytest.raises(planelink.InvalidError, match="view of the plane"):
            frame.write("plane", array[::-1])
    renderer.assert_shows(given, "plane")


@pytest.mark.parametrize("taker", [np.asarray, np.from_dlpack])
def test_arrays_that_are_collected_keep_their_own_frames(publish, taker):
    renderer = publish(["colour:read:rgba16float:13:7"])
    for seed in range(20):
        renderer.draw(colour=picture(seed))
    renderer.close()
    with connect() as link:
        collected = [taker(frame["colour"])[1:] for frame in link]
    np.testing.assert_array_equal(collected, [picture(seed)[1:] for seed in range(20)])


def test_an_array_keeps_its_memory_but_a_released_frame_gives_no_more(publish):
    renderer = publish()
    renderer.draw(colour=picture(5))
    renderer.close()
    with connect() as link:
        frame = next(link)
        plane = frame["colour"]
        arrays = [np.from_dlpack(plane), np.asarray(frame["output"])]
        plane.__dlpack__(), plane.__dlpack__(max_version=(1, 1))
        with pytest.raises(BufferError, match="never copied"):
            plane.__dlpack__(copy=True)
        assert not hasattr(plane, "__cuda_array_interface__")
    for late in (lambda: frame["colour"], lambda: np.from_dlpack(plane), lambda: np.asarray(plane)):
        with pytest.raises(planelink.InvalidError, match="has been released"):
            late()
    assert list(link) == []
    link = frame = plane = None
    renderer.process.wait()
    gc.collect()
    arrays[1][...] = arrays[0]
    np.testing.assert_array_equal(arrays[1], picture(5))

    def mappings():
        with open("/proc/self/maps") as maps:
            return maps.read().count("memfd:planelink")

    held = mappings()
    arrays.clear()
    assert mappings() == held - 2


def test_a_slow_consumer_gets_the_latest_frame(publish):
    renderer = publish(mode="latest")
    renderer.draw(colour=picture(0))
    with connect() as link:
        first = next(link)
        for seed in range(1, 9):
            renderer.draw(colour=picture(seed))
        # The renderer ends all nine while the first is held.
        assert all("has not finished a frame yet" in renderer.answer() for _ in range(9))
        first.write("output", first["colour"])
        newest = next(link)
        assert (link.mode, newest.number) == ("latest-frame", 8)
        np.testing.assert_array_equal(newest["colour"], picture(8))
        renderer.draw(colour=picture(9))
        renderer.assert_shows(picture(0))


def test_planes_on_a_stand_in_gpu(publish):
    renderer = publish(back_end="stand-in")
    for planar in (False, True):
        layout = (lambda array: array.transpose(2, 0, 1).copy()) if planar else (lambda array: array)
        with connect(planar=planar, stream=0 if planar else None) as link:
            assert (link.route, link.device) == ("buffer+worker", "cuda:0")
            renderer.draw(colour=picture(6))
            frame = next(link)
            plane = frame["colour"]
            interface = plane.__cuda_array_interface__
            assert plane.__dlpack_device__() == (2, 0)
            assert (interface["shape"], interface["typestr"]) == (plane.shape, "<f2")
            assert (interface["strides"], interface["stream"]) == (((224, 32, 2), None) if planar else ((112, 8, 2), 1))
            with pytest.raises(TypeError, match="host=True"):
                np.asarray(plane)
            frame.write("output", plane)

            renderer.draw(colour=picture(6))
            next(link).write("output", layout(picture(7)))
        renderer.assert_shows(picture(6))
        renderer.assert_shows(picture(7))


def test_each_frame_has_the_values_that_it_was_made_with(publish):
    renderer = publish()
    for seed in range(6):
        renderer.draw(colour=picture(seed))
    renderer.close()
    with connect() as link:
        frames = list(link)
    assert [frame.values for frame in frames] == [
        {"count": 2**64 - 1 - number, "jitter": (number, -0.5), "camera": ((1, 2, 3), (4, 5, -number))}
        for number in range(6)
    ]


def test_a_release_waits_for_what_jax_has_yet_to_read(publish):
    import jax

    @jax.jit
    def slowly(plane):
        busy = jax.lax.fori_loop(0, 200, lambda _, square: jax.numpy.tanh(square @ square), jax.numpy.eye(300))
        return plane * (busy[0, 0] > -2)

    renderer, given = publish(["colour:read:rgba32float:16:4"]), picture(1, (4, 16, 4), "float32")
    renderer.draw(colour=given)
    with connect() as link:
        frame = next(link)
        result = slowly(jax.numpy.from_dlpack(frame["colour"]))
        frame.release()
        assert result.is_ready()
    np.testing.assert_array_equal(result, given)
