"""`planelink.OpenGL` with PyTorch and CuPy, whose streams run far behind the CPU."""

import numpy as np
import planelink
import pytest
from test_gpu import DAWDLE_CYCLES

pytestmark = pytest.mark.gpu

SIZE = (640, 360)


@pytest.mark.parametrize(("own_stream", "is_named"), [(False, False), (True, False), (True, True)])
def test_pytorch_is_ordered_both_ways_with_no_wait(context, own_stream, is_named):
    import torch

    drawn, screens = context.simple_framebuffer(SIZE), [context.texture(SIZE, 4) for _ in range(12)]
    stream = torch.cuda.Stream() if own_stream else torch.cuda.default_stream()
    with planelink.OpenGL(stream=stream.cuda_stream if is_named else None) as gl, torch.cuda.stream(stream):
        result = torch.empty(1, 3, SIZE[1], SIZE[0], device="cuda", dtype=torch.bfloat16)
        for number, screen in enumerate(screens):
            drawn.clear(number / 255, 0, 1, 1)
            colour = torch.from_dlpack(gl.read_framebuffer(drawn.glo, nchw=True))
            torch.cuda._sleep(DAWDLE_CYCLES)
            result.copy_(colour * 2)
            del colour
            gl.write(screen.glo, result[..., ::2].repeat_interleave(2, 3) if number % 2 else result, keep_alpha=False)
            result.zero_()
        assert not stream.query()
    for number, screen in enumerate(screens):
        assert (np.frombuffer(screen.read(), "uint8").reshape(-1, 4) == [2 * number, 0, 255, 255]).all()


def test_a_network_that_is_learning_takes_a_frame_and_gives_one(context):
    import torch

    texture, network = context.texture(SIZE, 4, bytes([10, 20, 30, 40]) * SIZE[0] * SIZE[1]), torch.nn.Conv2d(3, 3, 1)
    with planelink.OpenGL() as gl:
        output = network.to(gl.device)(torch.from_dlpack(gl.read(texture.glo, nchw=True))).sigmoid()
        gl.write(texture.glo, output)
    assert list(texture.read()[:4]) == [*(output[0, :, 0, 0] * 255).round().tolist(), 40]


def test_cupy_may_drop_its_stream_before_the_array(context):
    import cupy

    texture = context.texture(SIZE, 1, bytes([7]) * SIZE[0] * SIZE[1])
    with planelink.OpenGL() as gl:
        for _ in range(3):
            with cupy.cuda.Stream(non_blocking=True):
                array = cupy.from_dlpack(gl.read(texture.glo))
                gl.write(texture.glo, array + cupy.uint8(1))
    assert set(texture.read()) == {10}
