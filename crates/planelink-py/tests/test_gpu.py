"""PyTorch, CuPy and JAX on a real GPU. Run them with `pytest -m gpu`."""

import functools
import runpy
import subprocess
from pathlib import Path

import numpy as np
import planelink
import pytest
from conftest import PATIENCE, PROGRAMS, connect, picture
from test_faults import HOLD_A_FRAME, python, serve_one

pytestmark = pytest.mark.gpu

SHAPE = (720, 1280, 4)
LARGE = ("colour:read:rgba16float:1280:720", "output:write:rgba16float:1280:720")
# About 20 ms, after which the renderer would long have read an output that it did not wait for.
DAWDLE_CYCLES = 40_000_000


def assert_doubles(publish, model, planes=LARGE, shape=SHAPE, **options):
    renderer = publish(planes, back_end="cuda")
    with connect(**options) as link:
        assert link.route == "buffer+semaphore"
        for seed in range(4):
            renderer.draw(colour=picture(seed, shape))
        renderer.close()
        for frame in link:
            model(frame)
    for seed in range(4):
        renderer.assert_shows(picture(seed, shape) * 2)


@pytest.mark.parametrize("planar", [False, True])
def test_torch_on_padded_planes(publish, planar):
    import torch

    def model(frame):
        colour = torch.from_dlpack(frame["colour"])
        assert colour.is_cuda and colour.data_ptr() == frame["colour"].__cuda_array_interface__["data"][0]
        torch.from_dlpack(frame["output"]).copy_(colour * 2)

    assert_doubles(
        publish, model, ("colour:read:rgba16float:13:7", "output:write:rgba16float:13:7"), (7, 13, 4), planar=planar
    )


def test_torch_on_side_streams_with_no_wait_on_the_host(publish):
    import torch

    streams, busy = [torch.cuda.Stream(), torch.cuda.Stream()], []

    def model(frame):
        with torch.cuda.stream(streams[frame.number % 2]):
            colour = torch.from_dlpack(frame["colour"])
            doubled = colour * 2
            torch.cuda._sleep(DAWDLE_CYCLES * 5)
            frame.write("output", doubled)
            frame.release()
            busy.append(not torch.cuda.current_stream().query())

    assert_doubles(publish, model)
    assert busy[-1]


def test_tensors_that_are_collected_keep_their_own_frames(publish):
    import torch

    renderer = publish(["colour:read:rgba16float:13:7"], back_end="cuda")
    with connect() as link:
        for seed in range(20):
            renderer.draw(colour=picture(seed))
        renderer.close()
        collected = [torch.from_dlpack(frame["colour"]) for frame in link]
    np.testing.assert_array_equal(torch.stack(collected).cpu(), [picture(seed) for seed in range(20)])


def test_torch_through_the_array_interface(publish):
    import torch

    def model(frame):
        colour, output = (torch.as_tensor(frame[name], device="cuda") for name in frame)
        torch.cuda._sleep(DAWDLE_CYCLES)
        torch.mul(colour, 2, out=output)

    assert_doubles(publish, model)


@pytest.mark.parametrize("taker", ["from_dlpack", "asarray"])
def test_cupy(publish, taker):
    import cupy

    take, stream = getattr(cupy, taker), cupy.cuda.Stream(non_blocking=True)
    with stream:
        options = {"stream": stream.ptr} if taker == "asarray" else {}
        assert_doubles(
            publish, lambda frame: cupy.multiply(take(frame["colour"]), 2, out=take(frame["output"])), **options
        )


@pytest.mark.parametrize("planar", [False, True])
def test_jax(publish, monkeypatch, planar):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    double = jax.jit(lambda colour: colour * 2)
    assert_doubles(
        publish, lambda frame: frame.write("output", double(jax.numpy.from_dlpack(frame["colour"]))), planar=planar
    )


def test_numpy_from_a_renderer_on_the_gpu(publish):
    renderer = publish(back_end="cuda")
    renderer.draw(colour=picture(0))
    with connect(host=True) as link:
        frame = next(link)
        frame.write("output", np.asarray(frame["colour"]) * 2)
    renderer.assert_shows(picture(0) * 2)


def test_a_consumer_that_is_killed_is_replaced(publish):
    renderer = publish(back_end="cuda")
    renderer.draw(colour=picture(0))
    with python(HOLD_A_FRAME) as consumer:
        assert consumer.stdout.readline() == "holding\n"
        consumer.kill()
    assert "Disconnected: the consumer went away" in renderer.answer()
    serve_one(renderer)


def test_a_stream_that_stalls_is_dropped(publish):
    import torch

    renderer = publish(back_end="cuda", timeout=1)
    torch.cuda._sleep(1)
    renderer.draw(colour=picture(0))
    with connect() as link:
        frame = next(link)
        torch.from_dlpack(frame["output"])
        torch.cuda._sleep(DAWDLE_CYCLES * 100)
        frame.release()
        assert "Timeout: the consumer did not finish" in renderer.answer()
        with pytest.raises(planelink.DisconnectedError, match="dropped this consumer"):
            next(link)
    serve_one(renderer)


def test_a_tensor_outlives_a_renderer_that_is_killed(publish):
    import torch

    renderer = publish(back_end="cuda")
    renderer.draw(colour=picture(0))
    with connect() as link:
        colour = torch.from_dlpack(next(link)["colour"])
        torch.cuda.synchronize()
        renderer.process.kill()
        renderer.process.wait()
        with pytest.raises(planelink.DisconnectedError, match="probably died"):
            next(link)
    np.testing.assert_array_equal(colour.cpu().numpy(), picture(0))


def test_a_stream_is_freed_from_a_renderer_that_dies_in_the_middle_of_a_frame(publish):
    import torch

    renderer = publish(back_end="cuda")
    torch.cuda.synchronize()
    renderer.draw(hang=True, colour=picture(0))
    with connect(timeout=None) as link:
        torch.from_dlpack(next(link)["colour"])
        assert not torch.cuda.current_stream().query()
        renderer.process.kill()
        torch.cuda.synchronize()
        with pytest.raises(planelink.DisconnectedError, match="probably died"):
            next(link)
    serve_one(publish(back_end="cuda"))


def test_jax_refuses_a_padded_plane(publish, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    publish(back_end="cuda").draw(colour=picture(0))
    with connect() as link, pytest.raises(Exception, match="strid"):
        jax.numpy.from_dlpack(next(link)["colour"])


def test_a_network_gives_the_showcase_what_it_gives_on_saved_frames(tmp_path):
    """All 1,000 results are compared in this process, and every 20th as the renderer's own textures held it."""
    import torch

    def digest(tensor):
        bits = tensor.contiguous().view(torch.int16).flatten()
        return (bits * (torch.arange(len(bits), device="cuda") % 65521 + 1)).sum()

    build = runpy.run_path(Path(__file__).parents[1] / "examples/network.py")["build"]
    options = ["--headless", "--publish", "demo", "--frames", "1000", "--save", tmp_path, "--raw", "--every", "20"]
    colours, digests = [], []
    with subprocess.Popen([PROGRAMS / "planelink-showcase", *options]) as showcase:
        with connect(nchw=torch.float16) as link:
            assert link.route == "buffer+semaphore"
            model = functools.partial(build(link), shape=link.planes["output"].shape)
            for frame in link:
                colour, output = (torch.from_dlpack(frame[name]) for name in ("colour", "output"))
                output.copy_(model(colour))
                colours.append(colour.clone())
                digests.append(digest(output))
        assert showcase.wait(PATIENCE) == 0

    assert len(set(torch.stack(digests).tolist())) == 1000
    assert torch.equal(torch.stack([digest(model(colour)) for colour in colours]), torch.stack(digests))
    for number in range(19, 1000, 20):
        colour, output = (
            torch.from_numpy(np.fromfile(tmp_path / f"{number:04}.{name}.f16", np.float16))
            .cuda()
            .view(*size, 4)
            .permute(2, 0, 1)[None, :3]
            .contiguous()
            for name, size in (("colour", (480, 856)), ("output", (1440, 2560)))
        )
        assert torch.equal(colour, colours[number]) and torch.equal(output, model(colour))
